#include "limn/core/stored_floats.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <utility>

#include <vector>
#include "limn/core/error.h"
#include "limn/core/half.h"
#include "limn/core/hash.h"

namespace limn {

StoredFloats::StoredFloats(std::shared_ptr<const File> file, uint64_t offset, int64_t count,
                           DType type)
    : file_(std::move(file)),
      offset_(offset),
      count_(count),
      type_(type),
      first_sample_(sample()) {}

void StoredFloats::read(int64_t first, std::span<float> values) const {
  const uint64_t start = offset_ + first * size_of(type_);
  if (type_ == DType::kFloat32) return file_->read_at(start, std::as_writable_bytes(values));
  std::vector<uint16_t> halves(values.size());
  file_->read_at(start, std::as_writable_bytes(std::span(halves)));
  std::ranges::transform(halves, values.begin(), [](uint16_t bits) { return from_bfloat16(bits); });
}

void StoredFloats::require_unchanged() const {
  if (file_->size() >= offset_ + count_ * size_of(type_) && sample() == first_sample_) return;
  throw Error(fmt::format(
      "{} was overwritten while its weights were in use; to replace such a file, move the new one "
      "over it",
      file_->path().string()));
}

const void* StoredFloats::map() {
  // Under ulimit -v a mapping would count in addition to the buffer that the memory plan has
  // reserved for these values.
  rlimit addresses{};
  if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY) return nullptr;
  if (offset_ % size_of(type_) != 0) return nullptr;
  mapping_ = Mapping::of(*file_, offset_, count_ * size_of(type_));
  return mapping_ ? mapping_->data() : nullptr;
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
