#if defined(LIMN_CPU_EXPONENTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_EXPONENTIAL_INL_H
#undef LIMN_CPU_EXPONENTIAL_INL_H
#else
#define LIMN_CPU_EXPONENTIAL_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

/// Highway's own is undefined above 104, and turns a NaN into 0, which would hide divergence.
HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, hn::Min(x, splat(100))));
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
