#include <cstring>

#include "image_codecs.h"

namespace limn {
namespace {

/// EXIF is a TIFF file, whose first directory has entries of a tag, a type, a count and a value.
int orientation_in(std::string_view tiff) {
  constexpr std::string_view kPrefix{"Exif\0\0", 6};
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  if (tiff.starts_with(kPrefix)) tiff.remove_prefix(kPrefix.size());
  const bool big_endian = tiff.starts_with("MM");
  // Cameras and editors leave damaged blocks. What lies past the end reads as 0.
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  if (number(2, 2) != 42) return 0;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return static_cast<int>(number(entry + 8, 2));
  }
  return 0;
}

}  // namespace

Image upright(Image image, std::string_view exif) {
  const int orientation = orientation_in(exif);
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Image turned =
      transposed ? blank_image(image.height, image.width) : blank_image(image.width, image.height);
  uint8_t* out = turned.rgb.data();
  for (size_t row = 0; row < static_cast<size_t>(turned.height); ++row) {
    for (size_t column = 0; column < static_cast<size_t>(turned.width); ++column, out += 3) {
      size_t x = transposed ? row : column;
      size_t y = transposed ? column : row;
      if (from_right) x = image.width - 1 - x;
      if (from_bottom) y = image.height - 1 - y;
      std::memcpy(out, &image.rgb[(y * image.width + x) * 3], 3);
    }
  }
  turned.conversions = std::move(image.conversions);
  turned.conversions.emplace_back("turned");
  return turned;
}

}  // namespace limn
