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

/// The source pixels that make one new pixel, before their weights are rounded.
struct Taps {
  size_t first;
  std::vector<double> weights;
};

Taps taps_at(int position, int old_size, int new_size, Filter filter) {
  const double scale = static_cast<double>(old_size) / new_size;
  const double slope = 1 / std::max(scale, 1.0);
  const double reach = std::max(scale, 1.0) * (filter == Filter::kLanczos ? kLanczosLobes : 1);
  const double centre = (position + 0.5) * scale;
  const auto edge = [&](double x) {
    return std::clamp(static_cast<int>(std::floor(x + 0.5)), 0, old_size);
  };
  Taps taps{static_cast<size_t>(edge(centre - reach)), {}};
  for (int x = edge(centre - reach); x < edge(centre + reach); ++x)
    taps.weights.push_back(height_at((x - centre + 0.5) * slope, filter));
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

/// PyTorch rounds to as many bits as let the largest weight fit an int16.
int bits_in_pytorch(const std::vector<Taps>& all) {
  double largest = 0;
  for (const Taps& taps : all) largest = std::max(largest, std::ranges::max(taps.weights));
  int bits = 0;
  while (bits < kWeightBits && std::lround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  return bits;
}

std::vector<Window> windows_for(int old_size, int new_size, Filter filter) {
  std::vector<Taps> all(new_size);
  for (int i = 0; i < new_size; ++i) all[i] = taps_at(i, old_size, new_size, filter);
  const int bits = filter == Filter::kLanczos ? bits_in_pytorch(all) : kWeightBits;
  std::vector<Window> windows;
  for (const Taps& taps : all) {
    Window& window = windows.emplace_back(Window{taps.first, {}});
    for (const double weight : taps.weights)
      window.weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, bits))) *
                               (1 << (kWeightBits - bits)));
  }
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
  // The order of the two passes is Pillow 13's. Earlier versions, and PyTorch, always resize the
  // width first, and can differ by one grey level.
  if (filter == Filter::kBilinear &&
      image.height - height > std::max(0, 2 * (image.width - width))) {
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
