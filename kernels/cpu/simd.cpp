#include "cpu/simd.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

InstructionSet describe() {
  return {HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET), kLanes, kPanel,
          multiplies_bytes()};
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

double spin_integers() {
  constexpr int kPairs = 64;
  constexpr int kRounds = 1 << 12;
  HWY_ALIGN static const int16_t kZeros[2 * kPairs * kPanel]{};
  int32_t sums[kBlockRows * kPanel];
  if (multiplies_bytes()) {
    const volatile auto multiply = multiply_bytes<kBlockRows>;
    for (int round = 0; round < kRounds; ++round) {
      multiply(reinterpret_cast<const uint8_t*>(kZeros), int64_t{4} * kPairs,
               reinterpret_cast<const int8_t*>(kZeros), kPairs,
               reinterpret_cast<const int32_t*>(kZeros), sums);
    }
    return 8.0 * kPairs * kBlockRows * kPanel * kRounds;
  }
  const volatile auto multiply = term_multiplier<kBlockRows, int16_t>();
  for (int round = 0; round < kRounds; ++round)
    multiply({kZeros, int64_t{2} * kPairs}, kZeros, kPairs, sums);
  return 4.0 * kPairs * kBlockRows * kPanel * kRounds;
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(describe);
InstructionSet instruction_set() { return HWY_DYNAMIC_DISPATCH(describe)(); }

HWY_EXPORT(spin);
double spin_multipliers() { return HWY_DYNAMIC_DISPATCH(spin)(); }

HWY_EXPORT(spin_integers);
double spin_integer_multipliers() { return HWY_DYNAMIC_DISPATCH(spin_integers)(); }

bool has_vnni([[maybe_unused]] int lanes) {
#ifdef __x86_64__
  // In a virtual machine, each CPUID takes microseconds.
  static const bool in_512_bits = __builtin_cpu_supports("avx512vnni") != 0;
  static const bool in_256_bits = [] {
    constexpr unsigned kAvxVnni = 1U << 4;
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
           (features & kAvxVnni) != 0;
  }();
  return lanes == 16 ? in_512_bits : in_256_bits;
#else
  return false;
#endif
}

}  // namespace limn::cpu
#endif
