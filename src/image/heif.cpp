// HEIC and AVIF. libheif is opened on first use, because it usually links x265, which is under the
// GPL and so cannot be in limn's packages.
#include <dlfcn.h>
#include <fmt/format.h>
#include <libheif/heif.h>

#include <algorithm>
#include <memory>

#include "image_codecs.h"

#define HEIF(name) reinterpret_cast<decltype(&heif_##name)>(find_function("heif_" #name))

namespace limn {
namespace {

void* find_function(const char* name) {
  static void* const library = dlopen("libheif.so.1", RTLD_NOW);
  if (void* function = library != nullptr ? dlsym(library, name) : nullptr) return function;
  throw Error(
      "HEIC and AVIF need libheif 1.13 or later, which cannot be loaded; install it (on Debian or "
      "Ubuntu: apt install libheif1)");
}

void check(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  if (error.subcode == heif_suberror_End_of_data) throw Error(kCutShort);
  // The second test is for heif_error_Plugin_loading_error, which not every version declares.
  if (error.subcode == heif_suberror_Unsupported_codec || error.code == 11) {
    throw Error(
        "this machine's libheif has no decoder for it; install one (on Debian or Ubuntu: apt "
        "install libheif-plugin-libde265 libheif-plugin-dav1d)");
  }
  const std::string_view message = error.message;
  throw Error(fmt::format("bad HEIC or AVIF: {}", message.substr(0, message.find('\n'))));
}

template <class Object, class Release>
auto owned(Object* object, Release release) {
  return std::unique_ptr<Object, Release>(object, release);
}

std::string profile_of(const heif_image_handle* handle, const heif_image* image) {
  std::string icc(HEIF(image_handle_get_raw_color_profile_size)(handle), '\0');
  if (!icc.empty()) {
    check(HEIF(image_handle_get_raw_color_profile)(handle, icc.data()));
    return icc;
  }
  // Where the container has no colour description, the coded picture may have one.
  heif_color_profile_nclx* found = nullptr;
  HEIF(image_handle_get_nclx_color_profile)(handle, &found);
  if (found == nullptr) HEIF(image_get_nclx_color_profile)(image, &found);
  const auto nclx = owned(found, HEIF(nclx_color_profile_free));
  if (!nclx || nclx->color_primaries == heif_color_primaries_unspecified) return {};
  return video_profile(
      {nclx->color_primary_red_x, nclx->color_primary_red_y, nclx->color_primary_green_x,
       nclx->color_primary_green_y, nclx->color_primary_blue_x, nclx->color_primary_blue_y,
       nclx->color_primary_white_x, nclx->color_primary_white_y},
      nclx->transfer_characteristics);
}

}  // namespace

Raster decode_heif(std::string_view bytes) {
  [[maybe_unused]] static const heif_error started = HEIF(init)(nullptr);
  const auto file = owned(HEIF(context_alloc)(), HEIF(context_free));
  check(
      HEIF(context_read_from_memory_without_copy)(file.get(), bytes.data(), bytes.size(), nullptr));
  heif_image_handle* primary = nullptr;
  check(HEIF(context_get_primary_image_handle)(file.get(), &primary));
  const auto handle = owned(primary, HEIF(image_handle_release));
  const int width = HEIF(image_handle_get_ispe_width)(primary);
  const int height = HEIF(image_handle_get_ispe_height)(primary);
  require_sane_size(width, height);
  // A grid of tiles states its size a second time, and only libheif sees that one.
  HEIF(context_set_maximum_image_size_limit)(file.get(), std::max({width, height, 1024}) + 64);

  // libheif applies the container's rotation and mirroring. EXIF's orientation only repeats them,
  // so it is ignored.
  Raster raster{.has_alpha = HEIF(image_handle_has_alpha_channel)(primary) != 0};
  raster.premultiplied =
      raster.has_alpha && HEIF(image_handle_is_premultiplied_alpha)(primary) != 0;
  const heif_chroma layout =
      raster.has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  // Without strict decoding, later versions of libheif leave a grid's missing tiles blank.
  const auto options = owned(HEIF(decoding_options_alloc)(), HEIF(decoding_options_free));
  options->strict_decoding = 1;
  heif_image* decoded = nullptr;
  check(HEIF(decode_image)(primary, &decoded, heif_colorspace_RGB, layout, options.get()));
  const auto image = owned(decoded, HEIF(image_release));
  raster.width = HEIF(image_get_width)(decoded, heif_channel_interleaved);
  raster.height = HEIF(image_get_height)(decoded, heif_channel_interleaved);
  raster.profile = profile_of(primary, decoded);
  raster.allocate();
  int stride = 0;
  const uint8_t* rows = HEIF(image_get_plane_readonly)(decoded, heif_channel_interleaved, &stride);
  for (int64_t y = 0; y < raster.height; ++y) {
    std::copy_n(rows + y * stride, raster.row_bytes(), raster.row(y));
  }
  return raster;
}

}  // namespace limn
