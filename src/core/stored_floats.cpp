#include "limn/core/stored_floats.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <utility>

#include "limn/core/error.h"
#include "limn/core/hash.h"

namespace limn {

StoredFloats::StoredFloats(std::shared_ptr<const File> file, uint64_t offset, int64_t count)
    : file_(std::move(file)), offset_(offset), count_(count), first_sample_(sample()) {}

void StoredFloats::read(int64_t first, std::span<float> values) const {
  file_->read_at(offset_ + first * sizeof(float), std::as_writable_bytes(values));
}

void StoredFloats::require_unchanged() const {
  if (file_->size() >= offset_ + count_ * sizeof(float) && sample() == first_sample_) return;
  throw Error(fmt::format(
      "{} was overwritten while its weights were in use; to replace such a file, move the new one "
      "over it",
      file_->path().string()));
}

const float* StoredFloats::map() {
  // Under ulimit -v a mapping would count in addition to the buffer that the memory plan has
  // reserved for these values.
  rlimit addresses{};
  if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY) return nullptr;
  if (offset_ % alignof(float) != 0) return nullptr;
  mapping_ = Mapping::of(*file_, offset_, count_ * sizeof(float));
  return mapping_ ? static_cast<const float*>(mapping_->data()) : nullptr;
}

uint64_t StoredFloats::sample() const {
  std::array<float, 256> buffer{};
  const auto values = std::span(buffer).first(std::min(std::ssize(buffer), count_));
  uint64_t hash = 0;
  for (const int64_t first : {int64_t{0}, count_ - std::ssize(values)}) {
    read(first, values);
    hash = hash_bytes(std::as_bytes(values), hash);
  }
  return hash;
}

}  // namespace limn
