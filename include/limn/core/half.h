// Conversions between fp32 and IEEE fp16. Both shift the bits and multiply by 2^112 or 2^-112, the
// difference of the exponent biases, which also handles subnormal numbers.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace limn {

inline float from_half(uint16_t bits) {
  const uint32_t size = (bits & 0x7FFFU) << 13;
  const float value = (bits & 0x7C00U) == 0x7C00U ? std::bit_cast<float>(size | 0x7F800000U)
                                                  : std::bit_cast<float>(size) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

/// Rounds to the nearest fp16 value. A finite number that is too large saturates.
inline uint16_t to_half(float value) {
  constexpr float kLargest = 65504;
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00U : 0x7C00U);
  const auto size = std::bit_cast<uint32_t>(std::min(std::abs(value), kLargest) * 0x1p-112F);
  return sign | (size + 0xFFFU + (size >> 13 & 1U)) >> 13;
}

/// bf16 is the upper half of fp32.
inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Rounds to the nearest bf16 value, with ties to even, as a GPU does.
inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
}

}  // namespace limn
