#if defined(LIMN_CPU_EXPONENTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_EXPONENTIAL_INL_H
#undef LIMN_CPU_EXPONENTIAL_INL_H
#else
#define LIMN_CPU_EXPONENTIAL_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

/// Highway's Exp is undefined above 104, and turns a NaN into 0, which would hide divergence.
HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, hn::Min(x, splat(100))));
}

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exponential(hn::Neg(x))); }

/// Computes tanh with an absolute error of at most 2e-7.
HWY_INLINE Vec fast_tanh(Vec x) { return hn::MulAdd(splat(2), sigmoid(x + x), splat(-1)); }

/// Turns logits into log-probabilities. The two terms stay apart because adding them would round
/// away a small loss beside a large logit.
struct Normalizer {
  float largest;
  float log_sum;

  float log_prob(float logit) const { return logit - largest - log_sum; }
};

constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// If `shifted` is given, it receives exp(logit - largest); it may be `logits`.
inline Normalizer normalizer(const float* logits, int64_t classes, float* shifted = nullptr) {
  Vec largest = splat(kLowest);
  for_each_vector(0, classes, [&](int64_t c, auto lanes) LIMN_INLINE {
    largest = hn::Max(largest, lanes.get(logits + c, kLowest));
  });
  largest = hn::MaxOfLanes(kFloats, largest);

  const double total = sum_of(0, classes, [&](int64_t c, auto lanes) LIMN_INLINE {
    const Vec terms = exponential(lanes.get(logits + c, kLowest) - largest);
    if (shifted != nullptr) lanes.put(terms, shifted + c);
    return terms;
  });
  return {hn::GetLane(largest), static_cast<float>(std::log(total))};
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
