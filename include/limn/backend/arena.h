#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "limn/backend/backend.h"

namespace limn {

/// A tensor whose memory returns to its arena when the last copy of this goes.
struct Temporary : Tensor {
  std::shared_ptr<void> lease;
};

/// Hands out temporaries from blocks that never move or shrink. A back end runs ops in order, so
/// memory may be reused as soon as the host lets go of it; and the same requests get the same
/// addresses each time, so a steady step allocates nothing.
class Arena {
 public:
  explicit Arena(Backend& backend) : backend_(backend) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Uninitialised. It must not outlive the arena.
  Temporary take(DType type, const Shape& shape);
  /// Adds a block. One that is large enough for everything wastes less than many.
  void reserve(size_t bytes);
  /// On a CPU, hands back the pages of all that is not in use.
  void trim();

  size_t reserved_bytes() const;
  size_t bytes_in_use() const { return in_use_; }
  /// How far into a block anything has reached since the last call.
  size_t take_high_water() { return std::exchange(high_water_, 0); }

 private:
  struct Block {
    Buffer memory;
    std::map<size_t, size_t> gaps;  ///< Size by offset.
  };
  struct Place {
    size_t block;
    size_t offset;
  };

  Place claim(size_t bytes);
  void give_back(Place place, size_t bytes);

  Backend& backend_;
  std::vector<Block> blocks_;
  size_t in_use_ = 0;
  size_t high_water_ = 0;
};

}  // namespace limn
