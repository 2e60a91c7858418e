#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn {

struct Image {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;  ///< [height, width, 3]
  /// What the file had that this does not: "grey", "CMYK", "palette", "16-bit", "profile", "alpha",
  /// "turned".
  std::vector<std::string_view> conversions;
};

/// Gives what a viewer shows: upright, in sRGB and on white (docs/images.md). The decoder is picked
/// by content, and any number of threads may call. An Error's message is the reason alone; callers
/// name the file.
Image read_image(const Path& file);
Image decode_image(std::string_view bytes);
/// Whether a page may use the bytes as they are, because a browser shows what limn decodes.
bool is_web_image(std::string_view bytes);

/// Equals Pillow's `resize` with its anti-aliased bilinear filter, byte for byte.
Image resize(const Image& image, int width, int height);

/// The one route from a file to a model's input: decodes, squashes to a square as Pillow's
/// bilinear filter does, and writes `planes` as [3, size, size]. Throws as `read_image` does.
/// Returns the picture as it was decoded.
Image read_image_planes(const Path& file, int size, std::span<uint8_t> planes);
/// The square picture that such planes hold.
Image image_from_planes(std::span<const uint8_t> planes, int size);

std::string encode_jpeg(const Image& image);
std::string encode_png(const Image& image);

/// In lower case.
std::span<const std::string_view> image_endings();
bool has_image_ending(std::string_view name);

/// The files at any depth below `folder` that are named as images or start as images do, sorted.
/// A folder that symbolic links lead to is listed once.
std::vector<Path> list_images(const Path& folder, const Progress& progress);

}  // namespace limn
