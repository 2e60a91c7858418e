#include "limn/image/image.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "image_codecs.h"
#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "resample.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

using namespace std::string_view_literals;

constexpr size_t kSignatureBytes = 32;

struct Format {
  std::string_view name;
  std::string_view signature;  ///< A question mark is any byte.
  Raster (*decode)(std::string_view bytes);
};

constexpr std::array kFormats{Format{"JPEG", "\xFF\xD8\xFF", decode_jpeg},
                              Format{"PNG", "\x89PNG\r\n\x1A\n", decode_png},
                              Format{"WebP", "RIFF????WEBP", decode_webp},
                              Format{"GIF", "GIF8?a", decode_gif},
                              Format{"BMP", "BM?????????????\0\0\0"sv, decode_bmp},
                              Format{"TIFF", "II*\0"sv, decode_tiff},
                              Format{"TIFF", "MM\0*"sv, decode_tiff},
                              Format{"TIFF", "II+\0"sv, decode_tiff},
                              Format{"TIFF", "MM\0+"sv, decode_tiff},
                              Format{"HEIC", "????ftyphe", decode_heif},
                              Format{"HEIC", "????ftypm?f1", decode_heif},
                              Format{"AVIF", "????ftypavi", decode_heif}};
constexpr Format kPnm{"PPM", "P", decode_pnm};

const Format* find_format(std::string_view start) {
  for (const Format& format : kFormats) {
    const auto matches = [](char wanted, char found) { return wanted == '?' || wanted == found; };
    if (std::ranges::equal(format.signature, start.substr(0, format.signature.size()), matches)) {
      return &format;
    }
  }
  const bool is_pnm = start.size() > 3 && start[0] == 'P' && start[1] >= '1' && start[1] <= '6' &&
                      " \t\r\n"sv.find(start[2]) != std::string_view::npos;
  return is_pnm ? &kPnm : nullptr;
}

const Format& decodable_format(std::string_view start) {
  if (start.empty()) throw Error("the file is empty");
  if (const Format* format = find_format(start)) return *format;
  const size_t first = start.find_first_not_of(" \t\r\n");
  const bool is_markup = first != std::string_view::npos && start[first] == '<';
  throw Error(
      fmt::format("the contents are not JPEG, PNG, WebP, GIF, TIFF, HEIC, AVIF, BMP or PPM{}",
                  is_markup ? ", but a web page or other markup" : ""));
}

void require_sane_length(uint64_t bytes) {
  if (bytes <= kMaxImageFileBytes) return;
  throw Error(fmt::format("it has {} bytes, and the limit is {}", bytes, kMaxImageFileBytes));
}

void require_readable_file(const Path& file) {
  if (::access(file.c_str(), R_OK) != 0) throw Error(std::generic_category().message(errno));
  if (fs::is_directory(file)) throw Error("it is a folder, not an image");
  if (!fs::is_regular_file(file)) throw Error("it is not an ordinary file");
}

}  // namespace

void require_sane_size(int64_t width, int64_t height, std::string_view subject) {
  if (width < 1 || height < 1) throw Error(fmt::format("it is {}x{} pixels", width, height));
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxImagePixels) {
    throw Error(fmt::format("{} is {}x{} pixels, and the limit is {} million, with {} on a side",
                            subject, width, height, kMaxImagePixels / 1'000'000, kMaxImageSide));
  }
}

Image blank_image(int64_t width, int64_t height) {
  require_sane_size(width, height);
  return {static_cast<int>(width), static_cast<int>(height),
          std::vector<uint8_t>(width * height * 3)};
}

std::string_view format_of(const File& file) {
  const Format* format = find_format(read_start(file, kSignatureBytes));
  return format != nullptr ? format->name : "";
}

Image decode_image(std::string_view bytes) {
  require_sane_length(bytes.size());
  return to_upright_srgb(decodable_format(bytes).decode(bytes));
}

bool is_web_image(std::string_view bytes) try {
  const std::string_view format = decodable_format(bytes).name;
  const auto has = [&](std::string_view mark) {
    return bytes.find(mark) != std::string_view::npos;
  };
  const auto had = [](const Image& image, std::string_view conversion) {
    return std::ranges::count(image.conversions, conversion) > 0;
  };
  // Browsers apply a JPEG's orientation and profile as limn does, unless the file is CMYK. Only a
  // file with Adobe's marker has to be decoded to find that out.
  if (format == "JPEG") return !has("Adobe") || !had(decode_image(bytes), "CMYK");
  // A browser would play an animation, apply PNG's gamma and show the page through alpha.
  if (format != "PNG" && format != "WebP") return false;
  if (has("acTL") || has("ANMF") || has("gAMA") || has("cICP")) return false;
  const Image image = decode_image(bytes);
  return !had(image, "alpha") && !had(image, "16-bit") && !had(image, "turned");
} catch (const Error&) {
  return true;  // limn cannot decode it, and a browser may show a part.
}

Image read_image(const Path& file) {
  require_readable_file(file);
  const File opened(file, File::Mode::kRead);
  // The signature is checked first, so that a stray video is never read into memory.
  decodable_format(read_start(opened, kSignatureBytes));
  require_sane_length(opened.size());
  return decode_image(read_start(opened, kMaxImageFileBytes));
}

void require_whole(const Image& image) {
  if (image.width > 0 && image.height > 0 &&
      image.rgb.size() == size_t{3} * image.width * image.height)
    return;
  throw Error(fmt::format("{} bytes are not an RGB image of {} x {} pixels", image.rgb.size(),
                          image.width, image.height));
}

void image_to_planes(const Image& image, int size, std::span<uint8_t> planes) {
  if (planes.size() != size_t{3} * size * size) {
    throw std::invalid_argument(
        fmt::format("{} bytes cannot hold a {}-pixel image's planes", planes.size(), size));
  }
  require_whole(image);
  split_into_planes(resize(image, size, size), planes.data());
}

Image read_image_planes(const Path& file, int size, std::span<uint8_t> planes,
                        const Squash& squash) {
  try {
    Image image = read_image(file);
    if (squash) {
      image_to_planes(squash(image), size, planes);
    } else {
      image_to_planes(image, size, planes);
    }
    return image;
  } catch (const std::bad_alloc&) {
    throw Error("there is not enough memory to decode it");
  }
}

Image image_from_planes(std::span<const uint8_t> planes, int size) {
  Image image = blank_image(size, size);
  const size_t area = planes.size() / 3;
  for (size_t pixel = 0; pixel < area; ++pixel) {
    for (size_t c = 0; c < 3; ++c) image.rgb[3 * pixel + c] = planes[c * area + pixel];
  }
  return image;
}

}  // namespace limn
