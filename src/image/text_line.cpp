#include "limn/image/text_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "limn/core/error.h"

namespace limn {
namespace {

/// The darkest hundredth of a line is ink, and most of it is paper.
void stretch_contrast(std::vector<uint8_t>& grey) {
  std::array<int64_t, 256> counts{};
  for (const uint8_t value : grey) ++counts[value];
  const auto percentile = [&](int64_t percent) {
    int value = 0;
    for (int64_t seen = counts[0]; 100 * seen <= percent * std::ssize(grey);)
      seen += counts[++value];
    return value;
  };
  // With less than this, the differences would be the paper's own grain.
  constexpr int kFaintestInk = 64;
  const int darker = percentile(50) - percentile(1);
  const int lighter = percentile(99) - percentile(50);
  const bool is_light_on_dark = lighter > kFaintestInk && lighter > 3 * darker &&
                                percentile(70) - percentile(50) < lighter / 2;
  const int paper = percentile(is_light_on_dark ? 30 : 70);
  const int ink = is_light_on_dark ? percentile(99) : std::min(percentile(1), paper - kFaintestInk);
  std::array<uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value)
    table[value] = std::clamp(255 * (value - ink) / (paper - ink), 0, 255);
  for (uint8_t& value : grey) value = table[value];
}

}  // namespace

TextLine to_text_line(const Image& picture) {
  require_whole(picture);
  if (picture.width > int64_t{kWidestLine} * picture.height) {
    throw Error(
        fmt::format("it is {} by {} pixels, and a line may be {} times as wide as it is tall",
                    picture.width, picture.height, kWidestLine));
  }
  if (picture.height > kTallestLine) {
    const int64_t width =
        std::max<int64_t>(1, int64_t{picture.width} * kTallestLine / picture.height);
    return to_text_line(resize(picture, static_cast<int>(width), kTallestLine));
  }
  TextLine line{picture.width, picture.height, std::vector<uint8_t>(picture.rgb.size() / 3)};
  for (size_t i = 0; i < line.grey.size(); ++i) {
    const uint8_t* rgb = &picture.rgb[3 * i];
    line.grey[i] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
  }
  stretch_contrast(line.grey);
  return line;
}

Image to_picture(const TextLine& line) {
  Image picture{line.width, line.height, std::vector<uint8_t>(3 * line.grey.size())};
  for (size_t i = 0; i < line.grey.size(); ++i) std::fill_n(&picture.rgb[3 * i], 3, line.grey[i]);
  return picture;
}

Ink to_ink(const TextLine& line, int64_t width, int64_t height) {
  const Image scaled = resize(to_picture(line), static_cast<int>(width), static_cast<int>(height));
  Ink ink{width, height, std::vector<float>(width * height)};
  for (int64_t x = 0; x < width; ++x) {
    for (int64_t y = 0; y < height; ++y)
      ink.values[x * height + y] = static_cast<float>(255 - scaled.rgb[3 * (y * width + x)]) / 255;
  }
  return ink;
}

}  // namespace limn
