#include <fmt/format.h>
#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "image_codecs.h"
#include "limn/core/limits.h"
#include "limn/core/tensor.h"

namespace limn {
namespace {

class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : bytes_(bytes) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options, note_lost_pixels, this);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, kMaxImageFileBytes);
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return from(self).bytes_.size(); };
    tiff_.reset(TIFFClientOpenExt("header", "rm", this, read, read, seek, close, size, nullptr,
                                  nullptr, options));
    TIFFOpenOptionsFree(options);
    // If libtiff opens the file, its errors so far were about tags that it can do without.
    if (tiff_) failure_.clear();
    check(tiff_ != nullptr);
    ran_out_ = false;
  }

  Raster decode() {
    Raster raster{.width = field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                  .height = field<uint32_t>(TIFFTAG_IMAGELENGTH),
                  .orientation = field(TIFFTAG_ORIENTATION)};
    require_sane_size(raster.width, raster.height);
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    block_width_ = tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : raster.width;
    block_height_ = tiled ? field<uint32_t>(TIFFTAG_TILELENGTH)
                          : std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), raster.height);
    if (tiled) {
      require_sane_size(round_up(raster.width, block_width_),
                        round_up(raster.height, block_height_), "in whole tiles, it");
    }
    const std::span profile = list<char, uint32_t>(TIFFTAG_ICCPROFILE);
    raster.profile.assign(profile.begin(), profile.end());

    int space = field(TIFFTAG_PHOTOMETRIC);
    if (space == PHOTOMETRIC_YCBCR && field(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG && !planar()) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      space = PHOTOMETRIC_RGB;
    }
    if (space <= PHOTOMETRIC_PALETTE || space == PHOTOMETRIC_SEPARATED) {
      describe_samples(raster, space);
      read_blocks(raster, tiled);
    } else {
      read_as_rgba(raster);
    }
    return raster;
  }

 private:
  void describe_samples(Raster& raster, int space) const {
    const int bits = field(TIFFTAG_BITSPERSAMPLE);
    const int format = field(TIFFTAG_SAMPLEFORMAT);
    if (bits > 16 || (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
      throw Error(
          fmt::format("its samples are {}-bit {}, which have no agreed black and white; scale them "
                      "to unsigned 8 or 16 bits",
                      bits,
                      format == SAMPLEFORMAT_IEEEFP ? "floating-point numbers"
                      : format == SAMPLEFORMAT_INT  ? "signed integers"
                                                    : "numbers"));
    }
    const int bands = field(TIFFTAG_SAMPLESPERPIXEL);
    const std::span extras = list<uint16_t, uint16_t>(TIFFTAG_EXTRASAMPLES);
    const int extra = extras.empty() ? EXTRASAMPLE_UNSPECIFIED : extras[0];
    raster.has_alpha = extra != EXTRASAMPLE_UNSPECIFIED;
    raster.premultiplied = extra == EXTRASAMPLE_ASSOCALPHA;
    raster.inverted = space == PHOTOMETRIC_MINISWHITE;
    // GDAL marks three bands as grey unless they have 8 bits.
    const bool is_rgb = space == PHOTOMETRIC_RGB ||
                        (space == PHOTOMETRIC_MINISBLACK && bands == 3 && !raster.has_alpha);
    raster.colours = is_rgb ? 3 : space == PHOTOMETRIC_SEPARATED ? 4 : 1;
    if (bands < raster.channels() || bands > (raster.colours == 1 ? 2 : 8)) {
      throw Error(fmt::format(
          "it has {} bands, and limn cannot tell which to show; save three of them as RGB", bands));
    }
    raster.max_value = (1U << bits) - 1;
    if (space != PHOTOMETRIC_PALETTE) return;
    std::array<const uint16_t*, 3> map{};
    if (bits > 8 || TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]) == 0) {
      throw Error("bad TIFF: it has no palette of up to 256 colours");
    }
    raster.max_value = 0xFF;
    raster.palette.resize(kPaletteBytes);
    // Some programs write 8-bit colours where the standard asks for 16.
    int used = 0;
    for (int i = 0; i < 3 << bits; ++i) used |= map[i % 3][i / 3];
    for (int i = 0; i < 3 << bits; ++i)
      raster.palette[i] = map[i % 3][i / 3] >> (used > 0xFF ? 8 : 0);
  }

  /// A block is a strip or a tile. In a planar file, each holds one band.
  void read_blocks(Raster& raster, bool tiled) {
    TIFF* tiff = tiff_.get();
    const int64_t size = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    check(size > 0);
    raster.allocate();
    std::string block(size, '\0');
    for (int plane = 0; plane < (planar() ? raster.channels() : 1); ++plane) {
      for (int64_t y = 0; y < raster.height; y += block_height_) {
        for (int64_t x = 0; x < raster.width; x += block_width_) {
          check(0 < (tiled ? TIFFReadTile(tiff, block.data(), x, y, 0, plane)
                           : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, plane),
                                                  block.data(), size)));
          copy_block(block, raster, x, y, plane);
        }
      }
    }
  }

  void copy_block(std::string_view block, Raster& raster, int64_t left, int64_t top,
                  int plane) const {
    const int bits = field(TIFFTAG_BITSPERSAMPLE);
    const int bands = planar() ? 1 : field(TIFFTAG_SAMPLESPERPIXEL);
    const int channels = raster.channels();
    const int64_t stride = ceil_div(block_width_ * bands * bits, 8);
    const int64_t columns = std::min(block_width_, raster.width - left);
    ByteReader rows(block);
    for (int64_t y = top; y < std::min(top + block_height_, raster.height); ++y) {
      const std::string_view row = rows.take(stride);
      if (bits % 8 == 0 && bands == channels) {
        const int64_t pixel_bytes = bands * bits / 8;
        std::copy_n(row.begin(), columns * pixel_bytes, raster.row(y) + left * pixel_bytes);
        continue;
      }
      for (int64_t x = 0; x < columns; ++x) {
        for (int band = 0; band < std::min(bands, channels); ++band) {
          const uint16_t value = packed_sample(row, x * bands + band, bits);
          // libtiff has put 16-bit samples in this machine's order, with the low byte first.
          raster.set((y * raster.width + left + x) * channels + plane + band,
                     bits == 16 ? std::rotl(value, 8) : value);
        }
      }
    }
  }

  /// libtiff itself converts the rarer colour spaces, such as YCbCr and Lab.
  void read_as_rgba(Raster& raster) {
    raster.has_alpha = raster.premultiplied = true;
    raster.allocate();
    // libtiff does not adapt Lab's white to the screen's, which would leave a yellow cast.
    const std::array d65{0.3127F, 0.3290F};
    TIFFSetField(tiff_.get(), TIFFTAG_WHITEPOINT, d65.data());
    // Asking for the file's own orientation leaves the rows as they are stored.
    check(TIFFReadRGBAImageOriented(tiff_.get(), raster.width, raster.height,
                                    reinterpret_cast<uint32_t*>(raster.row(0)), raster.orientation,
                                    1) != 0);
  }

  template <class Value = uint16_t>
  Value field(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  template <class Value, class Count>
  std::span<const Value> list(uint32_t tag) const {
    Count count = 0;
    const Value* values = nullptr;
    TIFFGetField(tiff_.get(), tag, &count, &values);
    return {values, count};
  }

  bool planar() const { return field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE; }

  void check(bool succeeded) const {
    if (succeeded && failure_.empty()) return;
    throw Error(ran_out_ ? kCutShort
                         : "bad TIFF: " + (failure_.empty() ? "it cannot be decoded" : failure_));
  }

  static TiffDecoder& from(void* self) { return *static_cast<TiffDecoder*>(self); }

  static std::string text_of(const char* format, va_list values) {
    std::array<char, 200> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    return text.data();
  }

  /// Both handlers return 1, since libtiff otherwise prints the message.
  static int note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                        va_list values) {
    if (from(self).failure_.empty()) from(self).failure_ = text_of(format, values);
    return 1;
  }

  /// The fax and JPEG decoders only warn when they have had to make pixels up.
  static int note_lost_pixels(TIFF* /*tiff*/, void* self, const char* /*module*/,
                              const char* format, va_list values) {
    const std::string text = text_of(format, values);
    for (const char* sign :
         {"Premature", "premature", "length mismatch", "Huffman code", "of RST"}) {
      if (text.find(sign) != std::string::npos) from(self).failure_ = text;
    }
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    TiffDecoder& self = from(handle);
    const size_t start = std::min<size_t>(self.position_, self.bytes_.size());
    const auto copied =
        static_cast<tmsize_t>(self.bytes_.copy(static_cast<char*>(out), count, start));
    self.position_ += copied;
    self.ran_out_ |= copied < count;
    return copied;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffDecoder& self = from(handle);
    const toff_t base = whence == SEEK_CUR   ? self.position_
                        : whence == SEEK_END ? self.bytes_.size()
                                             : 0;
    return self.position_ = base + offset;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  bool ran_out_ = false;
  std::string failure_;
  int64_t block_width_ = 0;
  int64_t block_height_ = 0;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

Raster decode_tiff(std::string_view bytes) { return TiffDecoder(bytes).decode(); }

}  // namespace limn
