// A triangle filter as wide as the reduction, so that every source pixel counts. It runs along one
// axis at a time, in fixed point and with a rounding after each pass, because Pillow's does.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "image_codecs.h"
#include "resample.h"

namespace limn {
namespace {

Window window_at(int position, int old_size, int new_size) {
  const double scale = static_cast<double>(old_size) / new_size;
  const double reach = std::max(scale, 1.0);
  const double slope = 1 / reach;
  const double centre = (position + 0.5) * scale;
  const auto edge = [&](double x) {
    return std::clamp(static_cast<int>(std::floor(x + 0.5)), 0, old_size);
  };
  const int first = edge(centre - reach);
  const int end = edge(centre + reach);

  std::vector<double> heights;
  for (int x = first; x < end; ++x) {
    heights.push_back(std::max(0.0, 1 - std::abs((x - centre + 0.5) * slope)));
  }
  const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
  Window window{static_cast<size_t>(first), {}};
  for (const double height : heights) {
    window.weights.push_back(
        static_cast<int32_t>(std::floor(0.5 + height / total * (1 << kWeightBits))));
  }
  return window;
}

std::vector<Window> windows_for(int old_size, int new_size) {
  std::vector<Window> windows(new_size);
  for (int i = 0; i < new_size; ++i) windows[i] = window_at(i, old_size, new_size);
  return windows;
}

Image resize_across(const Image& image, int width) {
  Image result = blank_image(width, image.height);
  resample_across(image, windows_for(image.width, width), result);
  return result;
}

Image resize_down(const Image& image, int height) {
  Image result = blank_image(image.width, height);
  resample_down(image, windows_for(image.height, height), result);
  return result;
}

}  // namespace

Image resize(const Image& image, int width, int height) {
  if (image.width == width && image.height == height) return image;
  // The order of the two passes is Pillow 13's. Earlier versions always resize the width first, and
  // can differ by one grey level.
  if (image.height - height > std::max(0, 2 * (image.width - width))) {
    return resize_across(resize_down(image, height), width);
  }
  return resize_down(resize_across(image, width), height);
}

}  // namespace limn
