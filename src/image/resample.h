// The inner loops of image preprocessing, vectorised with Highway for the widest instructions that
// the processor has.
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

/// Each window produces one column of `result`, or one row when resampling down.
void resample_across(const Image& image, std::span<const Window> windows, Image& result);
void resample_down(const Image& image, std::span<const Window> windows, Image& result);

/// Converts interleaved RGB to planes of [3, height, width].
void split_into_planes(const Image& image, uint8_t* planes);

}  // namespace limn
