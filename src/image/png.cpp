#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <new>

#include "image_codecs.h"
#include "limn/core/error.h"

namespace limn {
namespace {

/// Uses libpng's full interface, because the simplified one applies gamma curves and Pillow does
/// not.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, escape, ignore)),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_set_read_fn(png_, this, supply);
    // The size is checked later, with a clearer message. Text chunks are skipped, since they are
    // not needed and may be decompression bombs.
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf\0iCCP\0sBIT"), 3);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Raster decode() {
    guard([&] { png_read_info(png_, info_); });
    const int type = png_get_color_type(png_, info_);
    Raster raster{.width = png_get_image_width(png_, info_),
                  .height = png_get_image_height(png_, info_),
                  .colours = (type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                  .has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 ||
                               png_get_valid(png_, info_, PNG_INFO_tRNS) != 0,
                  .had_palette = type == PNG_COLOR_TYPE_PALETTE,
                  .max_value = png_get_bit_depth(png_, info_) == 16 ? 0xFFFFU : 0xFFU};
    read_metadata(raster);
    raster.allocate();
    std::vector<png_bytep> rows(raster.height);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = raster.row(y);
    guard([&] {
      png_set_expand(png_);
      png_set_swap(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != raster.row_bytes())
        png_error(png_, "its tRNS is invalid");
      png_read_image(png_, rows.data());
    });
    return raster;
  }

 private:
  void read_metadata(Raster& raster) const {
    png_uint_32 size = 0;
    png_bytep bytes = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &bytes) != 0) {
      raster.orientation = exif_orientation({reinterpret_cast<const char*>(bytes), size});
    }
    png_charp name = nullptr;
    int compression = 0;
    if (png_get_iCCP(png_, info_, &name, &compression, &bytes, &size) != 0) {
      raster.profile.assign(bytes, bytes + size);
    }
    if (png_color_8p bits = nullptr; png_get_sBIT(png_, info_, &bits) != 0) {
      raster.significant_bits = std::max({bits->red, bits->green, bits->blue, bits->gray});
    }
  }

  /// libpng leaves `calls` by longjmp on an error, so no local variable there may have a
  /// destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw Error(failure_);
    calls();
  }

  static void escape(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->failure_.assign("bad PNG: ").append(message);
    png_longjmp(png, 1);
  }

  static void ignore(png_structp /*png*/, png_const_charp /*warning*/) {}

  static void supply(png_structp png, png_bytep out, size_t count) {
    auto* self = static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self->unread_.size()) {
      self->failure_ = kCutShort;
      png_longjmp(png, 1);
    }
    std::memcpy(out, self->unread_.data(), count);
    self->unread_.remove_prefix(count);
  }

  std::string_view unread_;
  std::string failure_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Raster decode_png(std::string_view bytes) { return PngDecoder(bytes).decode(); }

std::string encode_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.width),
                .height = static_cast<png_uint_32>(image.height),
                .format = PNG_FORMAT_RGB,
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.rgb.data(), 0, nullptr) == 0) {
    throw Error(std::string("cannot encode a PNG: ") + png.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace limn
