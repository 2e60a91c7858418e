#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "limn/core/mapping.h"

namespace limn {

/// fp32 values that are left in their file, which may be renamed or deleted meanwhile but not
/// written to.
class StoredFloats {
 public:
  StoredFloats(std::shared_ptr<const File> file, uint64_t offset, int64_t count);

  /// Keeps no page resident.
  void read(int64_t first, std::span<float> values) const;
  /// Compares the values at both ends with what they were, which catches a copy of another file
  /// over this one. The file's time would not do: jobs touch files to save them from being purged.
  void require_unchanged() const;

  /// Null if they cannot be mapped.
  const float* map();
  bool mapped() const { return mapping_ != nullptr; }
  void unmap() { mapping_.reset(); }

 private:
  uint64_t sample() const;

  std::shared_ptr<const File> file_;
  uint64_t offset_;
  int64_t count_;
  uint64_t first_sample_;
  std::unique_ptr<Mapping> mapping_;
};

}  // namespace limn
