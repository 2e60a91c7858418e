#include "packed_weights.h"

#include <bit>
#include <iterator>
#include <utility>

namespace limn::cpu {
namespace {

uintptr_t address_of(const void* memory) { return std::bit_cast<uintptr_t>(memory); }

}  // namespace

void PackedWeights::declare(const Tensor& weights) {
  declared_[address_of(weights.data)] = address_of(weights.data) + weights.span_bytes();
}

void PackedWeights::forget(const void* memory) noexcept {
  const auto range = declared_.extract(address_of(memory));
  if (range.empty()) return;
  copies_.erase(copies_.lower_bound({range.key(), 0, 0, 0}),
                copies_.lower_bound({range.mapped(), 0, 0, 0}));
}

void PackedWeights::note_change(const void* memory, size_t bytes) {
  const uintptr_t changed = address_of(memory);
  for (auto& [key, copy] : copies_) {
    const uintptr_t source = std::get<0>(key);
    if (source < changed + bytes && changed < source + copy.source_bytes) {
      copy.unchanged_since_use = false;
    }
  }
}

const float* PackedWeights::get(const Tensor& weights, int layout, int64_t floats, float* spare,
                                const Pack& pack) {
  float* packed = spare;
  if (is_declared(weights)) {
    Copy& copy = copies_[{address_of(weights.data), weights.shape[0], layout, floats}];
    copy.source_bytes = weights.span_bytes();
    const bool reused = std::exchange(copy.unchanged_since_use, true);
    const bool kept = !copy.packed.empty();
    if (reused || kept) packed = copy.packed.take(floats);
    if (reused && kept) return packed;
  }
  pack(packed);
  return packed;
}

bool PackedWeights::is_declared(const Tensor& weights) const {
  const auto after = declared_.upper_bound(address_of(weights.data));
  return after != declared_.begin() &&
         address_of(weights.data) + weights.span_bytes() <= std::prev(after)->second;
}

}  // namespace limn::cpu
