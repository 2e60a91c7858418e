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
constexpr uint32_t kAlphaHeaderBytes = 56;

struct Header {
  uint32_t pixels_at = 0;
  int64_t width = 0;
  int64_t height = 0;
  bool top_down = false;
  int bits = 0;
  uint32_t compression = kPlain;
  std::array<uint32_t, 4> masks{0xFF0000, 0xFF00, 0xFF, 0xFF000000};
  std::vector<uint8_t> palette;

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
    for (uint32_t& mask : std::span(header.masks).first(3)) mask = in.next<uint32_t>();
    const bool has_alpha = size >= kAlphaHeaderBytes || header.compression == kMasksWithAlpha;
    header.masks[3] = has_alpha ? in.next<uint32_t>() : 0;
  } else if (header.bits == 16) {
    header.masks = {0x7C00, 0x3E0, 0x1F};
  } else if (header.bits <= 8) {
    header.palette.resize(kPaletteBytes);
    ByteReader entries(bytes, uint64_t{kFileHeaderBytes} + size);
    const uint32_t most = 1U << header.bits;
    for (uint32_t i = 0; i < (colours == 0 ? most : std::min(colours, most)); ++i) {
      const std::string_view bgr = entries.take(os2 ? 3 : 4);
      std::reverse_copy(bgr.begin(), bgr.begin() + 3, &header.palette[3UL * i]);
    }
  }
  return header;
}

/// Copies pixel `index` of `stored` to (x, y), where `y` counts rows in the file's order. A run may
/// go past the edge of the image.
void paint(Raster& raster, const Header& header, int64_t x, int64_t y, std::string_view stored,
           int64_t index) {
  if (x >= raster.width || y >= raster.height) return;
  uint8_t* out = raster.row(header.top_down ? y : raster.height - 1 - y) + x * raster.channels();
  if (header.bits <= 8) {
    *out = packed_sample(stored, index, header.bits);
    return;
  }
  uint32_t pixel = 0;
  std::memcpy(&pixel, &stored[index * header.bits / 8], header.bits / 8);
  for (const uint32_t mask : std::span(header.masks).first(raster.channels())) {
    *out++ = mask != 0 ? uint64_t{pixel & mask} * 255 / mask : 0;
  }
}

void decode_rows(ByteReader in, const Header& header, Raster& raster) {
  const int64_t stride = round_up(header.width * header.bits, 32) / 8;
  const std::string_view rows = in.take(header.height, stride);
  raster.has_alpha = (header.bits == 16 || header.bits == 32) && header.masks[3] != 0;
  raster.allocate();
  for (int64_t y = 0; y < header.height; ++y) {
    for (int64_t x = 0; x < header.width; ++x)
      paint(raster, header, x, y, rows.substr(y * stride), x);
  }
  // Most programs leave alpha at zero without meaning a transparent picture, so alpha that is zero
  // everywhere is ignored.
  if (!raster.has_alpha) return;
  for (size_t i = 3; i < raster.samples.size(); i += 4) {
    if (raster.samples[i] != 0) return;
  }
  for (size_t i = 3; i < raster.samples.size(); i += 4) raster.samples[i] = 255;
}

void decode_runs(ByteReader in, const Header& header, Raster& raster) {
  enum Escape : uint8_t { kEndOfLine, kEnd, kJump };
  raster.allocate();
  int64_t x = 0;
  int64_t y = 0;
  while (y < header.height) {
    const int count = in.next<uint8_t>();
    const std::string_view value = in.take(1);
    const int escape = static_cast<uint8_t>(value[0]);
    if (count > 0) {
      for (int i = 0; i < count; ++i) paint(raster, header, x++, y, value, i % (8 / header.bits));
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
      for (int i = 0; i < escape; ++i) paint(raster, header, x++, y, literal, i);
    }
  }
}

}  // namespace

Raster decode_bmp(std::string_view bytes) {
  const Header header = read_header(bytes);
  Raster raster{.width = header.width,
                .height = header.height,
                .colours = header.bits <= 8 ? 1 : 3,
                .palette = header.palette};
  (header.has_runs() ? decode_runs : decode_rows)(ByteReader(bytes, header.pixels_at), header,
                                                  raster);
  return raster;
}

}  // namespace limn
