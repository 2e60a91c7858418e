// Windows bitmaps: with a palette (plain or run-length coded), or of 16, 24 or 32 bits a pixel.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "image_codecs.h"
#include "limn/core/tensor.h"

namespace limn {
namespace {

enum Compression : uint32_t { kPlain, kRuns8, kRuns4, kMasks, kMasksWithAlpha = 6 };
constexpr uint32_t kFileHeaderBytes = 14;
constexpr uint32_t kOs2HeaderBytes = 12;
constexpr uint32_t kWindowsHeaderBytes = 40;

using Colour = std::array<uint8_t, 3>;

struct Header {
  uint32_t pixels_at = 0;
  int64_t width = 0;
  int64_t height = 0;
  bool top_down = false;
  int bits = 0;
  uint32_t compression = kPlain;
  std::array<uint32_t, 3> masks{0xFF0000, 0xFF00, 0xFF};
  std::array<Colour, 256> palette{};

  bool has_runs() const { return compression == kRuns8 || compression == kRuns4; }
};

void require_known_coding(const Header& header) {
  const int bits = header.bits;
  const uint32_t compression = header.compression;
  if (compression == kPlain && (bits == 24 || (bits <= 32 && std::has_single_bit(0U + bits))))
    return;
  if ((compression == kRuns8 && bits == 8) || (compression == kRuns4 && bits == 4)) return;
  if ((compression == kMasks || compression == kMasksWithAlpha) && (bits == 16 || bits == 32))
    return;
  throw Error(
      fmt::format("bad BMP: limn knows no compression {} with {} bits a pixel", compression, bits));
}

Header read_header(std::string_view bytes) {
  ByteReader in(bytes, 10);
  Header header{.pixels_at = in.next<uint32_t>()};
  const auto size = in.next<uint32_t>();
  const bool os2 = size == kOs2HeaderBytes;
  if (!os2 && size < kWindowsHeaderBytes) throw Error("bad BMP: its header is of no known size");
  header.width = os2 ? in.next<uint16_t>() : in.next<int32_t>();
  const int64_t height = os2 ? in.next<uint16_t>() : in.next<int32_t>();
  header.height = std::abs(height);
  header.top_down = height < 0;
  in.take(2);
  header.bits = in.next<uint16_t>();
  uint32_t colours = 0;
  if (!os2) {
    header.compression = in.next<uint32_t>();
    in.take(12);
    colours = in.next<uint32_t>();
    in.take(4);
  }
  require_sane_size(header.width, header.height);
  require_known_coding(header);

  if (header.compression >= kMasks) {
    for (uint32_t& mask : header.masks) mask = in.next<uint32_t>();
  } else if (header.bits == 16) {
    header.masks = {0x7C00, 0x3E0, 0x1F};
  } else if (header.bits <= 8) {
    ByteReader entries(bytes, uint64_t{kFileHeaderBytes} + size);
    const uint32_t most = 1U << header.bits;
    for (uint32_t i = 0; i < (colours == 0 ? most : std::min(colours, most)); ++i) {
      const std::string_view bgr = entries.take(os2 ? 3 : 4);
      std::reverse_copy(bgr.begin(), bgr.begin() + 3, header.palette.at(i).begin());
    }
  }
  return header;
}

/// Pixel `x` of a row whose bytes each hold one or more, leftmost in the highest bits.
uint8_t index_at(std::string_view row, int64_t x, int bits) {
  return static_cast<uint8_t>(row[x * bits / 8]) >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
}

Colour colour_at(std::string_view row, int64_t x, const Header& header) {
  if (header.bits <= 8) return header.palette.at(index_at(row, x, header.bits));
  uint32_t pixel = 0;
  std::memcpy(&pixel, &row[x * header.bits / 8], header.bits / 8);
  Colour colour{};
  for (size_t i = 0; i < colour.size(); ++i) {
    const uint32_t mask = header.masks.at(i);
    if (mask != 0) colour.at(i) = uint64_t{pixel & mask} * 255 / mask;
  }
  return colour;
}

/// `y` counts rows as they are stored. Runs may go past the edge.
void paint(Image& image, const Header& header, int64_t x, int64_t y, const Colour& colour) {
  if (x >= image.width || y >= image.height) return;
  const int64_t row = header.top_down ? y : image.height - 1 - y;
  std::ranges::copy(colour, &image.rgb[(row * image.width + x) * 3]);
}

Image decode_rows(ByteReader in, const Header& header) {
  const int64_t stride = round_up(header.width * header.bits, 32) / 8;
  const std::string_view rows = in.take(header.height, stride);
  Image image = blank_image(header.width, header.height);
  for (int64_t y = 0; y < header.height; ++y) {
    const std::string_view row = rows.substr(y * stride, stride);
    for (int64_t x = 0; x < header.width; ++x)
      paint(image, header, x, y, colour_at(row, x, header));
  }
  return image;
}

Image decode_runs(ByteReader in, const Header& header) {
  enum Escape : uint8_t { kEndOfLine, kEnd, kJump };
  Image image = blank_image(header.width, header.height);
  int64_t x = 0;
  int64_t y = 0;
  while (y < header.height) {
    const int count = in.next<uint8_t>();
    const std::string_view value = in.take(1);
    const int escape = static_cast<uint8_t>(value[0]);
    if (count > 0) {
      for (int i = 0; i < count; ++i) {
        paint(image, header, x++, y, colour_at(value, i % (8 / header.bits), header));
      }
    } else if (escape == kEnd) {
      break;
    } else if (escape == kEndOfLine) {
      x = 0;
      ++y;
    } else if (escape == kJump) {
      x += in.next<uint8_t>();
      y += in.next<uint8_t>();
    } else {
      const std::string_view literal = in.take(round_up(int64_t{escape} * header.bits, 16) / 8);
      for (int i = 0; i < escape; ++i) paint(image, header, x++, y, colour_at(literal, i, header));
    }
  }
  return image;
}

}  // namespace

Image decode_bmp(std::string_view bytes) {
  const Header header = read_header(bytes);
  Image image =
      (header.has_runs() ? decode_runs : decode_rows)(ByteReader(bytes, header.pixels_at), header);
  if (header.bits <= 8) image.conversions.emplace_back("palette");
  return image;
}

}  // namespace limn
