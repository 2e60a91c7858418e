// The filter widens with the reduction, so that every source pixel counts. It runs along one
// axis at a time, in fixed point and with a rounding after each pass, because Pillow's does.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <numbers>
#include "image_codecs.h"
#include "resample.h"

namespace limn {
namespace {

constexpr double kLanczosLobes = 3;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double height_at(double x, Filter filter) {
  if (filter == Filter::kBilinear) return std::max(0.0, 1 - std::abs(x));
  return x >= -kLanczosLobes && x < kLanczosLobes ? sinc(x) * sinc(x / kLanczosLobes) : 0;
}

Window window_at(int position, int old_size, int new_size, Filter filter) {
  const double scale = static_cast<double>(old_size) / new_size;
  const double slope = 1 / std::max(scale, 1.0);
  const double reach = std::max(scale, 1.0) * (filter == Filter::kLanczos ? kLanczosLobes : 1);
  const double centre = (position + 0.5) * scale;
  const auto edge = [&](double x) {
    return std::clamp(static_cast<int>(std::floor(x + 0.5)), 0, old_size);
  };
  const int first = edge(centre - reach);
  const int end = edge(centre + reach);

  std::vector<double> heights;
  for (int x = first; x < end; ++x) {
    heights.push_back(height_at((x - centre + 0.5) * slope, filter));
  }
  const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
  Window window{static_cast<size_t>(first), {}};
  for (const double height : heights) {
    window.weights.push_back(
        static_cast<int32_t>(std::copysign(0.5, height) + height / total * (1 << kWeightBits)));
  }
  return window;
}

std::vector<Window> windows_for(int old_size, int new_size, Filter filter) {
  std::vector<Window> windows(new_size);
  for (int i = 0; i < new_size; ++i) windows[i] = window_at(i, old_size, new_size, filter);
  return windows;
}

Image resize_across(const Image& image, int width, Filter filter) {
  Image result = blank_image(width, image.height);
  resample_across(image, windows_for(image.width, width, filter), result);
  return result;
}

Image resize_down(const Image& image, int height, Filter filter) {
  Image result = blank_image(image.width, height);
  resample_down(image, windows_for(image.height, height, filter), result);
  return result;
}

}  // namespace

Image resize(const Image& image, int width, int height, Filter filter) {
  if (image.width == width && image.height == height) return image;
  // The order of the two passes is Pillow 13's. Earlier versions always resize the width first, and
  // can differ by one grey level.
  if (image.height - height > std::max(0, 2 * (image.width - width))) {
    return resize_across(resize_down(image, height, filter), width, filter);
  }
  return resize_down(resize_across(image, width, filter), height, filter);
}

Image crop(const Image& image, int left, int top, int width, int height) {
  Image part = blank_image(width, height);
  const size_t line = size_t{3} * width;
  for (size_t y = 0; y < static_cast<size_t>(height); ++y)
    std::copy_n(&image.rgb[3 * ((top + y) * image.width + left)], line, &part.rgb[y * line]);
  return part;
}

}  // namespace limn
