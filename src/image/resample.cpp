#include "resample.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace limn::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Writes one SIMD vector of bytes. Each is a weighted sum of input bytes, which start at `in` and
/// lie `stride` apart.
template <class Sums>
HWY_INLINE void weigh(Sums sums, const uint8_t* in, size_t stride, const Window& window,
                      uint8_t* out) {
  const hn::Rebind<uint8_t, Sums> bytes;
  auto sum = hn::Set(sums, 1 << (kWeightBits - 1));
  for (const int32_t weight : window.weights) {
    sum += hn::PromoteTo(sums, hn::LoadU(bytes, in)) * hn::Set(sums, weight);
    in += stride;
  }
  hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(sum)), bytes, out);
}

}  // namespace

/// A pixel is loaded and stored as four bytes, so both rows are copied into buffers that have a
/// byte to spare.
void across(const Image& image, std::span<const Window> windows, Image& result) {
  const hn::CappedTag<int32_t, 4> pixel;
  const size_t old_line = size_t{3} * image.width;
  const size_t new_line = size_t{3} * result.width;
  std::vector<uint8_t> in(old_line + 1);
  std::vector<uint8_t> out(new_line + 1);
  for (size_t y = 0; y < static_cast<size_t>(image.height); ++y) {
    std::memcpy(in.data(), &image.rgb[y * old_line], old_line);
    for (size_t x = 0; x < windows.size(); ++x) {
      for (size_t c = 0; c < 3; c += hn::MaxLanes(pixel)) {
        weigh(pixel, &in[3 * windows[x].first + c], 3, windows[x], &out[3 * x + c]);
      }
    }
    std::memcpy(&result.rgb[y * new_line], out.data(), new_line);
  }
}

void down(const Image& image, std::span<const Window> windows, Image& result) {
  const hn::ScalableTag<int32_t> many;
  const size_t line = size_t{3} * image.width;
  uint8_t* out = result.rgb.data();
  for (const Window& window : windows) {
    const uint8_t* in = &image.rgb[window.first * line];
    size_t i = 0;
    for (; i + hn::Lanes(many) <= line; i += hn::Lanes(many))
      weigh(many, in + i, line, window, out + i);
    for (; i < line; ++i) weigh(hn::CappedTag<int32_t, 1>(), in + i, line, window, out + i);
    out += line;
  }
}

void split(const Image& image, uint8_t* HWY_RESTRICT planes) {
  const size_t area = image.rgb.size() / 3;
  const uint8_t* HWY_RESTRICT rgb = image.rgb.data();
  for (size_t i = 0; i < area; ++i) {
    for (size_t channel = 0; channel < 3; ++channel)
      planes[channel * area + i] = rgb[3 * i + channel];
  }
}

}  // namespace limn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn {

HWY_EXPORT(across);
void resample_across(const Image& image, std::span<const Window> windows, Image& result) {
  HWY_DYNAMIC_DISPATCH(across)(image, windows, result);
}

HWY_EXPORT(down);
void resample_down(const Image& image, std::span<const Window> windows, Image& result) {
  HWY_DYNAMIC_DISPATCH(down)(image, windows, result);
}

HWY_EXPORT(split);
void split_into_planes(const Image& image, uint8_t* planes) {
  HWY_DYNAMIC_DISPATCH(split)(image, planes);
}

}  // namespace limn
#endif
