#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "limn/core/mapping.h"
#include "limn/core/tensor.h"

namespace limn {

/// An fp32 or bf16 array that is read from its file on demand. The file may be renamed or deleted
/// while this object lives, but must not be written to.
class StoredFloats {
 public:
  StoredFloats(std::shared_ptr<const File> file, uint64_t offset, int64_t count,
               DType type = DType::kFloat32);

  DType type() const { return type_; }

  /// Copies values out without mapping the file, so that the process's resident size does not grow.
  void read(int64_t first, std::span<float> values) const;
  /// Throws if the values at either end have changed, which catches another file being copied over
  /// this one. Timestamps would mislead: cluster jobs touch files to save them from being purged.
  void require_unchanged() const;

  /// Memory-maps the values. Returns null if they cannot be mapped.
  const void* map();
  bool mapped() const { return mapping_ != nullptr; }
  void unmap() { mapping_.reset(); }

 private:
  uint64_t sample() const;

  std::shared_ptr<const File> file_;
  uint64_t offset_;
  int64_t count_;
  DType type_;
  uint64_t first_sample_;
  std::unique_ptr<Mapping> mapping_;
};

}  // namespace limn
