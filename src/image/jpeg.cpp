#include <array>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs FILE and does not include it.
#include <cstdlib>
#include <memory>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "image_codecs.h"
#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn {
namespace {

constexpr int kQuality = 95;

/// Turns libjpeg's failures, which must not return to it, into exceptions.
class Failures : public jpeg_error_mgr {
 public:
  Failures() {
    jpeg_std_error(this);
    error_exit = escape;
    emit_message = escape_if_pixels_are_lost;
  }

  /// libjpeg leaves `calls` by longjmp on an error, so no local variable there may have a
  /// destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(landing_) != 0) {
      throw Error(msg_code == JWRN_JPEG_EOF ? kCutShort
                                            : "bad JPEG: " + std::string(message_.data()));
    }
    calls();
  }

  /// Limits the number of scans, because in a progressive file a scan of a few bytes can cost a
  /// pass over the whole picture.
  static void escape_after_too_many_scans(j_common_ptr codec) {
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= kMaxJpegScans) return;
    auto* self = static_cast<Failures*>(codec->err);
    std::snprintf(self->message_.data(), self->message_.size(),
                  "it has more scans than the limit of %d", kMaxJpegScans);
    std::longjmp(self->landing_, 1);
  }

 private:
  static void escape(j_common_ptr codec) {
    auto* self = static_cast<Failures*>(codec->err);
    self->format_message(codec, self->message_.data());
    std::longjmp(self->landing_, 1);
  }

  /// libjpeg only warns of truncated or corrupt data, and paints the rest grey, so those warnings
  /// become errors. Its other warnings are harmless.
  static void escape_if_pixels_are_lost(j_common_ptr codec, int /*level*/) {
    const int code = codec->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      escape(codec);
    }
  }

  std::jmp_buf landing_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

struct JpegDecoder : jpeg_decompress_struct {
  ~JpegDecoder() { jpeg_destroy_decompress(this); }
};

struct Encoder : jpeg_compress_struct {
  ~Encoder() { jpeg_destroy_compress(this); }
};

std::string_view exif_of(const JpegDecoder& decoder) {
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr;
       marker = marker->next) {
    const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (bytes.starts_with("Exif")) return bytes;
  }
  return {};
}

}  // namespace

Raster decode_jpeg(std::string_view bytes) {
  Failures failures;
  JpegDecoder decoder{};
  decoder.err = &failures;
  JOCTET* profile = nullptr;
  unsigned int profile_size = 0;
  failures.guard([&] {
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
    jpeg_save_markers(&decoder, JPEG_APP0 + 2, 0xFFFF);
    jpeg_read_header(&decoder, TRUE);
    jpeg_read_icc_profile(&decoder, &profile, &profile_size);
  });
  const std::unique_ptr<JOCTET, void (*)(void*)> owner(profile, std::free);
  const int stored = decoder.num_components;
  // Adobe's files, which set the convention, store 255 for no ink.
  Raster raster{.width = decoder.image_width,
                .height = decoder.image_height,
                .colours = stored == 1 || stored == 4 ? stored : 3,
                .inverted = stored == 4,
                .orientation = exif_orientation(exif_of(decoder)),
                .profile = {profile, profile + profile_size}};
  raster.allocate();
  jpeg_progress_mgr watcher{.progress_monitor = Failures::escape_after_too_many_scans};
  decoder.progress = &watcher;
  decoder.out_color_space = stored == 1 ? JCS_GRAYSCALE : stored == 4 ? JCS_CMYK : JCS_RGB;
  failures.guard([&] {
    jpeg_start_decompress(&decoder);
    for (size_t y = 0; y < decoder.output_height; ++y) {
      JSAMPROW row = raster.row(y);
      jpeg_read_scanlines(&decoder, &row, 1);
    }
  });
  return raster;
}

std::string encode_jpeg(const Image& image) {
  Failures failures;
  Encoder encoder{};
  encoder.err = &failures;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  failures.guard([&] {
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &bytes, &size);
    encoder.image_width = image.width;
    encoder.image_height = image.height;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, kQuality, TRUE);
    jpeg_start_compress(&encoder, TRUE);
    for (size_t y = 0; y < encoder.image_height; ++y) {
      auto* row = const_cast<uint8_t*>(&image.rgb[y * image.width * 3]);
      jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
  });
  // The buffer gets its owner only now, because libjpeg may reallocate it until it finishes.
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace limn
