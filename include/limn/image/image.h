#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn {

struct Image {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;  ///< [height, width, 3]
  /// What decoding had to convert: any of "grey", "CMYK", "palette", "16-bit", "profile", "alpha"
  /// and "turned".
  std::vector<std::string_view> conversions;
};

/// Decodes an image as a viewer shows it: upright, in sRGB and on white (docs/images.md). The
/// contents choose the decoder, and the call is thread-safe. An Error's message gives only the
/// reason, so the caller must name the file.
Image read_image(const Path& file);
Image decode_image(std::string_view bytes);
/// Whether a web page may use the bytes as they are, because a browser shows what limn decodes.
bool is_web_image(std::string_view bytes);

enum class Filter : uint8_t { kBilinear, kLanczos };

/// Both filters are anti-aliased. Byte for byte, the bilinear one equals Pillow's, and Lanczos's
/// equals torchvision's, which transformers uses.
Image resize(const Image& image, int width, int height, Filter filter = Filter::kBilinear);
Image crop(const Image& image, int left, int top, int width, int height);
/// Throws unless the image has pixels, and as many bytes as its size needs.
void require_whole(const Image& image);

/// Makes a model's square of a decoded picture.
using Squash = std::function<Image(const Image&)>;

/// Decodes a file, squashes it to a square, and writes `planes` as [3, size, size]. Without
/// `squash`, it resizes bilinearly. Throws as `read_image` does. Returns the picture as it was
/// decoded.
Image read_image_planes(const Path& file, int size, std::span<uint8_t> planes,
                        const Squash& squash = {});
/// The same for an image that is already decoded.
void image_to_planes(const Image& image, int size, std::span<uint8_t> planes);
/// Converts planes of [3, size, size] back to an interleaved image.
Image image_from_planes(std::span<const uint8_t> planes, int size);

std::string encode_jpeg(const Image& image);
std::string encode_png(const Image& image);

/// The file extensions of the supported formats, in lower case and with their dots.
std::span<const std::string_view> image_endings();
bool has_image_ending(std::string_view name);

/// Lists, in sorted order, the files at any depth below `folder` that have an image's extension or
/// signature. A folder that several symbolic links lead to is listed once.
std::vector<Path> list_images(const Path& folder, const Progress& progress);
/// Visits the same files in the file system's order, without keeping a list of them.
void visit_images(const Path& folder, const Progress& progress,
                  const std::function<void(const Path&)>& visit);
/// Whether `list_images` would list this file.
bool is_image(const std::filesystem::directory_entry& file);

}  // namespace limn
