// Each decoder turns bytes into a Raster, and `to_upright_srgb` does the rest for all of them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/byte_reader.h"
#include "limn/image/image.h"

namespace limn {

/// Throws if a header declares more than limn reads.
void require_sane_size(int64_t width, int64_t height, std::string_view subject = "it");
/// Returns a black image of this size.
Image blank_image(int64_t width, int64_t height);

/// Returns the name of the format whose signature the file starts with, or an empty string.
std::string_view format_of(const File& file);

constexpr size_t kPaletteBytes = 768;

/// A picture's samples as its file stores them, and what the file says that they mean.
struct Raster {
  int64_t width = 0;
  int64_t height = 0;
  int colours = 3;         ///< 1 for grey or a palette's index, 3 for RGB, 4 for CMYK.
  bool has_alpha = false;  ///< Alpha follows each pixel's colours.
  bool premultiplied = false;
  bool had_palette = false;      ///< The decoder has already looked the colours up.
  bool inverted = false;         ///< 0 is white, or in CMYK full ink.
  uint32_t max_value = 0xFF;     ///< Above 255, a sample has two bytes, the low one first.
  bool keeps_high_byte = true;   ///< Pillow reduces 16 bits in this way, except in PPM.
  int significant_bits = 16;     ///< From PNG's sBIT.
  int orientation = 1;           ///< As EXIF and TIFF number it.
  std::string profile;           ///< An ICC profile, if any.
  std::vector<uint8_t> palette;  ///< [256, 3], if the samples are indices.
  std::vector<uint8_t> samples;  ///< [height, width, channels()]

  int channels() const { return colours + (has_alpha ? 1 : 0); }
  size_t row_bytes() const { return width * channels() * (max_value > 0xFF ? 2 : 1); }
  uint8_t* row(size_t y) { return &samples[y * row_bytes()]; }
  /// Makes zeroed samples, after checking the size against the limits.
  void allocate();
  uint32_t get(size_t index) const;
  void set(size_t index, uint32_t value);
};

Image to_upright_srgb(Raster raster);

/// Converts 8-bit pixels of 1, 3 or 4 colours to sRGB. Returns nothing if the profile is sRGB's
/// already, is broken, or is for another number of colours.
std::vector<uint8_t> apply_profile(const std::string& profile, int colours,
                                   std::span<const uint8_t> pixels);
/// The ICC profile for a video colour description: the x and y of red, green, blue and white, and a
/// transfer function as ITU-T H.273 numbers them.
std::string video_profile(const std::array<float, 8>& xy, int transfer);
int exif_orientation(std::string_view exif);
/// Sample `index` of a row whose samples have up to 16 bits each, the highest bit first.
uint32_t packed_sample(std::string_view row, int64_t index, int bits);

/// If a file has several frames or pages, these decode the first.
Raster decode_jpeg(std::string_view bytes);
Raster decode_png(std::string_view bytes);
Raster decode_webp(std::string_view bytes);
Raster decode_gif(std::string_view bytes);
Raster decode_tiff(std::string_view bytes);
Raster decode_heif(std::string_view bytes);
Raster decode_bmp(std::string_view bytes);
Raster decode_pnm(std::string_view bytes);

}  // namespace limn
