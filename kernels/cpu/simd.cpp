#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

InstructionSet describe() {
  return {HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET), kLanes, kPanel};
}

double spin() {
  // Enough independent chains to hide the multipliers' latency.
  constexpr int kChains = 12;
  constexpr int kRounds = 1 << 19;
  static const volatile float unknown = 0.5F;
  const Vec factor = splat(unknown);
  Vec chains[kChains];
  for (Vec& chain : chains) chain = splat(unknown);
  for (int round = 0; round < kRounds; ++round) {
    LIMN_UNROLL
    for (Vec& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  for (const Vec& chain : chains) [[maybe_unused]] const volatile float kept = hn::GetLane(chain);
  return 2.0 * kLanes * kChains * kRounds;
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(describe);
InstructionSet instruction_set() { return HWY_DYNAMIC_DISPATCH(describe)(); }

HWY_EXPORT(spin);
double spin_multipliers() { return HWY_DYNAMIC_DISPATCH(spin)(); }

}  // namespace limn::cpu
#endif
