#include "limn/image/augment.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <sstream>
#include <vector>

#include "limn/core/ascii.h"
#include "limn/core/error.h"

namespace limn {

Augmentation parse_augmentation(const std::string& list) {
  Augmentation chosen;
  if (list == "none") return chosen;
  std::istringstream names(list + ",");
  for (std::string name; std::getline(names, name, ',');) {
    std::erase(name, ' ');
    if (name != "crop" && name != "flip" && name != "distort") {
      throw UsageError(
          fmt::format("``augment`` must be none, or some of crop, flip and distort with commas "
                      "between, not '{}'",
                      list));
    }
    (name == "crop" ? chosen.crop : name == "flip" ? chosen.flip : chosen.distort) = true;
  }
  return chosen;
}

bool mentions_a_side(std::string_view caption) {
  // These match the start of a word, so "leftmost" counts and "bright" does not. A false match only
  // means that one image is not flipped.
  constexpr std::array<std::string_view, 14> kSides{
      "left",   "right",   "link",  "recht",   "gauche", "droit", "izquierd",
      "derech", "sinistr", "destr", "esquerd", "direit", "左",    "右"};
  const std::string text = ascii_lower_case(caption);
  for (size_t i = 0; i < text.size(); ++i) {
    const auto is_letter = [&](size_t at) {
      return std::isalpha(static_cast<unsigned char>(text[at])) != 0;
    };
    if (i > 0 && is_letter(i - 1) && is_letter(i)) continue;
    if (std::ranges::any_of(
            kSides, [&](auto side) { return std::string_view(text).substr(i).starts_with(side); }))
      return true;
  }
  return false;
}

Distortion draw_distortion(Random& random) {
  // These spreads are those of Laia, the handwriting recogniser, except for the shear: Laia's would
  // slant handwriting by half a radian.
  constexpr std::array kSpreads{0.12F, 0.1F, 0.1F, 0.02F, 0.02F};
  std::array<float, kSpreads.size()> draws{};
  random.fill_normal(draws, 1);
  bool applied = false;
  for (size_t i = 0; i < draws.size(); ++i) {
    if (i + 1 < draws.size()) applied = random.below(2) == 1;  // The two shifts go together.
    draws[i] *= applied ? kSpreads[i] : 0;
  }
  const auto [log_scale, slant, angle, shift_x, shift_y] = draws;
  const double cosine = std::exp(log_scale) * std::cos(angle);
  const double sine = std::exp(log_scale) * std::sin(angle);
  const double shear = std::tan(slant);
  return {cosine, cosine * shear - sine, sine, sine * shear + cosine, shift_x, shift_y};
}

void flip(std::span<uint8_t> planes, int size) {
  for (size_t first = 0; first < planes.size(); first += size)
    std::ranges::reverse(planes.subspan(first, size));
}

void distort(std::span<uint8_t> planes, int size, const Distortion& how) {
  const std::vector<uint8_t> source(planes.begin(), planes.end());
  const int64_t area = int64_t{size} * size;
  const double centre = (size - 1) / 2.0;
  for (int64_t y = 0; y < size; ++y) {
    for (int64_t x = 0; x < size; ++x) {
      const auto along = [&](double by_x, double by_y, double shift) {
        return std::clamp(centre + by_x * (x - centre) + by_y * (y - centre) + shift * size, 0.0,
                          2 * centre);
      };
      const double u = along(how.xx, how.xy, how.shift_x);
      const double v = along(how.yx, how.yy, how.shift_y);
      const auto left = static_cast<int64_t>(u);
      const auto top = static_cast<int64_t>(v);
      const int64_t across = left + 1 < size ? 1 : 0;
      const int64_t down = top + 1 < size ? size : 0;
      for (int64_t plane = 0; plane < 3 * area; plane += area) {
        const uint8_t* corner = &source[plane + top * size + left];
        const double upper = corner[0] + (u - left) * (corner[across] - corner[0]);
        const double lower = corner[down] + (u - left) * (corner[down + across] - corner[down]);
        planes[plane + y * size + x] = std::lrint(upper + (v - top) * (lower - upper));
      }
    }
  }
}

}  // namespace limn
