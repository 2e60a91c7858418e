#include "limn/image/image_fingerprint.h"

#include <algorithm>
#include <cstdlib>

#include "limn/core/hash.h"

namespace limn {
namespace {

constexpr int kCells = 3;
/// Resizing or compressing a picture again moves a cell's mean by fewer grey levels than this.
constexpr int kTolerance = 4;
/// Blank pages and dark frames all have much the same thumbnail, so a match between thumbnails with
/// less contrast than this proves nothing.
constexpr int kLeastContrast = 4 * kTolerance;

/// Sums `value` over one cell of a line. A pixel that the cell's edge cuts counts in part, so that
/// the mean does not depend on whether `size` divides evenly. The weights add up to `size`.
template <class Value>
int64_t sum_over_cell(int size, int cell, const Value& value) {
  const int from = cell * size;
  const int to = from + size;
  const int first = from / kCells;
  const int last = (to - 1) / kCells;
  decltype(+value(0)) whole = 0;
  for (int i = first; i <= last; ++i) whole += value(i);
  return kCells * whole - from % kCells * value(first) - (kCells * (last + 1) - to) * value(last);
}

bool has_contrast(const ImageFingerprint& image) {
  for (size_t first = 0; first < image.thumbnail.size(); first += size_t{kCells} * kCells) {
    const auto [darkest, lightest] =
        std::ranges::minmax(std::span(image.thumbnail).subspan(first, size_t{kCells} * kCells));
    if (lightest - darkest >= kLeastContrast) return true;
  }
  return false;
}

}  // namespace

bool ImageFingerprint::looks_like(const ImageFingerprint& other) const {
  const auto close = [](int a, int b) { return std::abs(a - b) <= kTolerance; };
  const bool known_to_differ = decoded != 0 && other.decoded != 0 && decoded != other.decoded;
  return std::ranges::equal(thumbnail, other.thumbnail, close) &&
         (!known_to_differ || has_contrast(*this));
}

uint64_t hash_pixels(std::span<const uint8_t> pixels) {
  return hash_bytes(std::as_bytes(pixels)) >> (64 - ImageFingerprint::kHashBits);
}

ImageFingerprint fingerprint_of(std::span<const uint8_t> planes, int size, const Image* decoded) {
  ImageFingerprint fingerprint{.decoded = decoded != nullptr ? hash_pixels(decoded->rgb) : 0,
                               .resized = hash_pixels(planes)};
  const int64_t area = int64_t{size} * size;
  for (int i = 0; i < std::ssize(fingerprint.thumbnail); ++i) {
    const uint8_t* plane = planes.data() + i / (kCells * kCells) * area;
    const int64_t sum = sum_over_cell(size, i / kCells % kCells, [&](int64_t y) {
      return sum_over_cell(size, i % kCells, [row = plane + y * size](int x) { return row[x]; });
    });
    fingerprint.thumbnail[i] = static_cast<uint8_t>((sum + area / 2) / area);
  }
  return fingerprint;
}

}  // namespace limn
