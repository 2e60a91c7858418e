// The loops over pixels that preparing an image spends its time in, in the processor's widest
// vectors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "limn/image/image.h"

namespace limn {

constexpr int kWeightBits = 22;

/// The run of source pixels that makes one new pixel. The weights add up to 1 << kWeightBits.
struct Window {
  size_t first;
  std::vector<int32_t> weights;
};

/// `result` has a window's column, or row, for each window.
void resample_across(const Image& image, std::span<const Window> windows, Image& result);
void resample_down(const Image& image, std::span<const Window> windows, Image& result);

/// To [3, height, width].
void split_into_planes(const Image& image, uint8_t* planes);

}  // namespace limn
