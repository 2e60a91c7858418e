// A randomised Hadamard transform, as in QuaRot (Ashkboos et al., 2024). It is orthogonal, so two
// vectors keep their dot product when both go through it. It spreads a Transformer's few huge
// activations over their neighbours, which would otherwise round to nothing in 8 bits.
#if defined(LIMN_CPU_HADAMARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_HADAMARD_INL_H
#undef LIMN_CPU_HADAMARD_INL_H
#else
#define LIMN_CPU_HADAMARD_INL_H
#endif

#include <array>
#include <bit>
#include <cmath>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

constexpr int64_t kMostRotatedValues = 512;

/// Without these, the values' mean would gather in one huge output.
constexpr auto kRandomSigns = [] {
  std::array<float, kMostRotatedValues> signs{};
  uint32_t state = 1;
  for (float& sign : signs) {
    state = state * 1664525 + 1013904223;
    sign = state >> 31 == 0 ? 1 : -1;
  }
  return signs;
}();

/// The stages of the transform that pair lanes of one vector.
template <int kDistance = 1>
HWY_INLINE Vec mix_lanes(Vec x) {
  if constexpr (kDistance >= kLanes) {
    return x;
  } else {
    constexpr hn::ScalableTag<int32_t> kIndices;
    const auto lanes = hn::Iota(kIndices, 0);
    const auto distance = hn::Set(kIndices, kDistance);
    const Vec partner =
        hn::TableLookupLanes(x, hn::IndicesFromVec(kFloats, hn::Xor(lanes, distance)));
    const auto is_second = hn::RebindMask(kFloats, hn::TestBit(lanes, distance));
    const Vec sign = hn::IfThenElse(is_second, splat(-1), splat(1));
    return mix_lanes<2 * kDistance>(hn::MulAdd(x, sign, partner));
  }
}

/// Pads the values with zeros to a multiple of kRun, which it returns, and transforms them in
/// blocks of the largest powers of two that fit. `out` may be `values`.
inline int64_t rotate(const float* values, int64_t count, float* out) {
  const int64_t padded = round_up(count, kRun);
  if (padded > count) {
    if (out != values) std::copy_n(values, count, out);
    std::fill(out + count, out + padded, 0.0F);
    values = out;
  }
  for (int64_t first = 0, end = 0; first < padded; first = end) {
    const auto size = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(padded - first)));
    end = first + size;
    const Vec scale = splat(1 / std::sqrt(static_cast<float>(size)));
    for (int64_t i = first; i < end; i += kLanes)
      store(mix_lanes(load(values + i) * load(&kRandomSigns[i]) * scale), out + i);
    for (int64_t distance = kLanes; distance < size; distance *= 2) {
      for (int64_t left = first; left < end; left += 2 * distance) {
        for (int64_t i = left; i < left + distance; i += kLanes) {
          const Vec a = load(out + i);
          const Vec b = load(out + i + distance);
          store(a + b, out + i);
          store(a - b, out + i + distance);
        }
      }
    }
  }
  return padded;
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
