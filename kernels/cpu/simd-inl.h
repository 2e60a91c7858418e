// Vector helpers for the current instruction set. Highway includes this header once for each set.
#if defined(LIMN_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_SIMD_INL_H
#undef LIMN_CPU_SIMD_INL_H
#else
#define LIMN_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "cpu/simd.h"
#include "cpu/threads.h"

/// For loops over registers: an array of vectors stays in them only if every index is a constant.
#define LIMN_UNROLL _Pragma("GCC unroll 32")
#define LIMN_KEEP_LOOP _Pragma("GCC unroll 1")
/// For a lambda that takes or gives vectors, which a call would send through memory.
#define LIMN_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
using Vec = hn::Vec<hn::ScalableTag<float>>;
constexpr int kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec values, float* to) { hn::StoreU(values, kFloats, to); }

struct AllLanes {
  static HWY_INLINE Vec get(const float* from, float /*rest*/ = 0) { return load(from); }
  static HWY_INLINE void put(Vec values, float* to) { store(values, to); }
};

/// The end of an array that is not a whole number of vectors. Nothing past it is touched.
struct FirstLanes {
  int64_t count;

  HWY_NOINLINE Vec get(const float* from, float rest = 0) const {
    float lanes[kLanes];
    for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : rest;
    return load(lanes);
  }
  HWY_NOINLINE void put(Vec values, float* to) const {
    float lanes[kLanes];
    store(values, lanes);
    for (int i = 0; i < kLanes && i < count; ++i) to[i] = lanes[i];
  }
};

/// Calls `body(index, lanes)` for each vector from `first` to `end`. It reads and writes through
/// `lanes`.
template <class Body>
HWY_INLINE void for_each_vector(int64_t first, int64_t end, const Body& body) {
  for (; first + kLanes <= end; first += kLanes) body(first, AllLanes());
  if (first < end) body(first, FirstLanes{end - first});
}

/// Sums the vectors that `term(index, lanes)` returns. Only short stretches are summed in fp32,
/// which limits the rounding error after a large term.
template <class Term>
HWY_INLINE double sum_of(int64_t first, int64_t end, const Term& term) {
  constexpr int64_t kStretch = int64_t{16} * kLanes;
  double total = 0;
  for (; first < end; first += kStretch) {
    Vec sum = splat(0);
    for_each_vector(first, std::min(end, first + kStretch),
                    [&](int64_t i, auto lanes) LIMN_INLINE { sum += term(i, lanes); });
    total += hn::GetLane(hn::SumOfLanes(kFloats, sum));
  }
  return total;
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
