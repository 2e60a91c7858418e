#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "limn/backend/backend.h"

namespace limn {

/// A tensor whose memory returns to its arena when its last copy is destroyed.
struct Temporary : Tensor {
  std::shared_ptr<void> lease;
};

/// Hands out temporaries from blocks that never move or shrink. A back end runs ops in order, so
/// memory may be reused as soon as the host releases it. The same sequence of requests gets the
/// same addresses each time, so a repeated step allocates nothing and can be captured as a graph.
class Arena {
 public:
  explicit Arena(Backend& backend) : backend_(backend) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Returns an uninitialised tensor, which must not outlive the arena.
  Temporary take(DType type, const Shape& shape);
  /// Adds a block. One large block fragments less than many small ones.
  void reserve(size_t bytes);
  /// On a CPU, returns the unused pages to the operating system.
  void trim();

  size_t reserved_bytes() const;
  size_t bytes_in_use() const { return in_use_; }
  /// Returns the high-water mark since the last call: the largest offset in a block at which a
  /// tensor has ended.
  size_t take_high_water() { return std::exchange(high_water_, 0); }

 private:
  struct Block {
    Buffer memory;
    std::map<size_t, size_t> gaps;  ///< The size of each free range, by its offset.
  };
  struct Location {
    size_t block;
    size_t offset;
  };

  Location claim(size_t bytes);
  void give_back(Location location, size_t bytes);

  Backend& backend_;
  std::vector<Block> blocks_;
  size_t in_use_ = 0;
  size_t high_water_ = 0;
};

}  // namespace limn
