// IEEE's 16-bit floats. Both ways go by the factor between the two formats' exponents, which also
// gets the subnormal numbers right.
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

/// To the nearest. A finite number stays finite.
inline uint16_t to_half(float value) {
  constexpr float kLargest = 65504;
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00U : 0x7C00U);
  const auto size = std::bit_cast<uint32_t>(std::min(std::abs(value), kLargest) * 0x1p-112F);
  return sign | (size + 0xFFFU + (size >> 13 & 1U)) >> 13;
}

}  // namespace limn
