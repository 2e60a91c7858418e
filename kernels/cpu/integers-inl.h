// The inner loops of the products in integers. One instruction multiplies two neighbouring 16-bit
// terms and adds them in 32 bits, so it does twice the work of an FMA. VNNI does the same with four
// bytes. AVX2's instruction for bytes is no choice, since it saturates.
#if defined(LIMN_CPU_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_INTEGERS_INL_H
#undef LIMN_CPU_INTEGERS_INL_H
#else
#define LIMN_CPU_INTEGERS_INL_H
#endif

#include <cstring>
#include <limits>

#include "cpu/multiply-inl.h"

// Offsets inside a block of registers are small.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

/// A lane holds a pair of 16-bit terms, four bytes, or a sum.
constexpr hn::ScalableTag<int32_t> kInts;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;

template <class Term>
HWY_INLINE Ints load_terms(const Term* from) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(kInts, static_cast<int32_t>(static_cast<uint16_t>(int16_t{from[0]}) |
                                             static_cast<uint32_t>(from[1]) << 16));
#else
  constexpr hn::ScalableTag<int16_t> kTerms;
  if constexpr (sizeof(Term) == 1) {
    return hn::BitCast(
        kInts, hn::PromoteTo(kTerms, hn::LoadU(hn::Rebind<int8_t, decltype(kTerms)>(), from)));
  } else {
    return hn::BitCast(kInts, hn::LoadU(kTerms, from));
  }
#endif
}

/// Broadcasting a float takes only a load, whereas an integer takes an arithmetic unit too.
HWY_INLINE Ints splat_lane(const void* from) {
  float bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return hn::BitCast(kInts, splat(bits));
}

/// Adds the two products of each lane to its sum. VNNI does that in one instruction, with the same
/// result. Highway 1.0 has no name for it.
template <bool kVnni>
HWY_INLINE void add_pairs(Ints a, Ints b, Ints& sum) {
#if HWY_TARGET == HWY_SCALAR
  const auto low = [](Ints pair) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pair)); };
  sum = sum + low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#else
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return;
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kVnni) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return;
  }
#endif
  constexpr hn::ScalableTag<int16_t> kTerms;
  Ints rest = hn::Zero(kInts);
  const Ints some = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kTerms, a),
                                                  hn::BitCast(kTerms, b), hn::Zero(kInts), rest);
  sum = sum + hn::RearrangeToOddPlusEven(some, rest);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  // GCC would otherwise put the additions off, and run out of registers.
  asm("" : "+v"(sum.raw));
#endif
#endif
}

/// A product's left operand: rows of 16-bit terms, padded with zeros to whole pairs.
struct TermRows {
  const int16_t* data;
  int64_t stride;
};

/// Multiplies kRows rows by a panel of [pairs][kPanel][2], into sums[kRows][kPanel].
template <int kRows, bool kVnni, class Term>
HWY_NOINLINE void multiply_terms(TermRows rows, const Term* panel, int64_t pairs, int32_t* out) {
  Ints sums[kRows][kPanelVectors];
  LIMN_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(kInts);
#pragma GCC unroll 2
  for (int64_t pair = 0; pair < pairs; ++pair, panel += 2 * kPanel) {
    // Only weights have 8 bits, and they come from main memory.
    if constexpr (sizeof(Term) == 1) __builtin_prefetch(panel + 2048);
    Ints right[kPanelVectors];
    LIMN_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) right[v] = load_terms(panel + 2 * v * kLanes);
    LIMN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Ints left = splat_lane(rows.data + row * rows.stride + 2 * pair);
      LIMN_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) add_pairs<kVnni>(left, right[v], sums[row][v]);
    }
  }
  LIMN_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    hn::StoreU(sums[i / kPanelVectors][i % kPanelVectors], kInts, out + i * kLanes);
}

/// The fastest `multiply_terms` that the processor has.
template <int kRows, class Term>
auto term_multiplier() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (has_vnni(kLanes)) return multiply_terms<kRows, true, Term>;
#endif
  return multiply_terms<kRows, false, Term>;
}

/// Whether the processor can run `multiply_bytes`.
inline bool multiplies_bytes() {
  return (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && has_vnni(kLanes);
}

/// Multiplies kRows rows of unsigned bytes by a panel of [quads][kPanel][4], into
/// sums[kRows][kPanel]. Each column's sums begin at its `starts`.
template <int kRows>
HWY_NOINLINE void multiply_bytes(const uint8_t* rows, int64_t stride, const int8_t* panel,
                                 int64_t quads, const int32_t* starts, int32_t* out) {
  Ints sums[kRows][kPanelVectors];
  LIMN_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    sums[i / kPanelVectors][i % kPanelVectors] =
        hn::LoadU(kInts, starts + i % kPanelVectors * kLanes);
#pragma GCC unroll 2
  for (int64_t quad = 0; quad < quads; ++quad, panel += 4 * kPanel) {
    [[maybe_unused]] Ints right[kPanelVectors];
    LIMN_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      right[v] = hn::LoadU(kInts, reinterpret_cast<const int32_t*>(panel) + v * kLanes);
    LIMN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      [[maybe_unused]] const Ints left = splat_lane(rows + row * stride + 4 * quad);
      LIMN_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
#if HWY_TARGET == HWY_AVX3
        asm("vpdpbusd %2, %1, %0" : "+v"(sums[row][v].raw) : "v"(left.raw), "v"(right[v].raw));
#elif HWY_TARGET == HWY_AVX2
        asm("%{vex%} vpdpbusd %2, %1, %0"
            : "+x"(sums[row][v].raw)
            : "x"(left.raw), "x"(right[v].raw));
#endif
      }
    }
  }
  LIMN_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i)
    hn::StoreU(sums[i / kPanelVectors][i % kPanelVectors], kInts, out + i * kLanes);
}

HWY_INLINE Vec load_sums(const int32_t* from) {
  return hn::ConvertTo(kFloats, hn::LoadU(kInts, from));
}

/// The largest magnitude, or NaN if a value is not finite, so that divergence stays visible.
inline float largest_magnitude(const float* values, int64_t count) {
  Vec largest = splat(0);
  Vec poison = splat(0);
  for_each_vector(0, count, [&](int64_t i, auto lanes) LIMN_INLINE {
    const Vec x = lanes.get(values + i);
    largest = hn::Max(largest, hn::Abs(x));
    poison = hn::MulAdd(x, splat(0), poison);
  });
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest) + hn::SumOfLanes(kFloats, poison));
}

/// What turns values up to `largest` into integers up to `top`. Values so small that it would
/// overflow become 0.
inline float quantizing_factor(float largest, float top) {
  return largest > 1e-30F ? top / largest : 0;
}

/// Rounds values x factor. It writes whole vectors, with zeros after the last value.
inline void round_terms(const float* values, int64_t count, float factor, int16_t* out) {
  constexpr hn::Rebind<int16_t, hn::ScalableTag<int32_t>> kTerms;
  for_each_vector(0, count, [=](int64_t i, auto lanes) LIMN_INLINE {
    hn::StoreU(hn::DemoteTo(kTerms, hn::NearestInt(lanes.get(values + i) * splat(factor))), kTerms,
               out + i);
  });
  if (count % 2 != 0) out[count] = 0;
}

/// Writes integers up to `top`, as `round_terms` does, and returns what one unit of them is worth.
inline float quantize(const float* values, int64_t count, float top, int16_t* out) {
  const float largest = largest_magnitude(values, count);
  round_terms(values, count, quantizing_factor(largest, top), out);
  return largest / top;
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

#endif
