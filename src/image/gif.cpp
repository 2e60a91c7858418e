#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "image_codecs.h"

namespace limn {
namespace {

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : unread_(bytes) {
    int code = 0;
    gif_ = DGifOpen(this, supply, &code);
    if (gif_ == nullptr) fail(code);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { DGifCloseFile(gif_, nullptr); }

  Raster decode() {
    const int transparent = find_first_frame();
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (palette == nullptr) fail(D_GIF_ERR_NO_COLOR_MAP);
    require_sane_size(frame.Width, frame.Height);
    // What the frame does not cover stays transparent.
    Raster raster{.width = std::max(gif_->SWidth, frame.Left + frame.Width),
                  .height = std::max(gif_->SHeight, frame.Top + frame.Height),
                  .colours = 1,
                  .has_alpha = true,
                  .palette = std::vector<uint8_t>(kPaletteBytes)};
    raster.allocate();
    std::memcpy(raster.palette.data(), palette->Colors, palette->ColorCount * sizeof(GifColorType));

    std::vector<GifPixelType> indices(frame.Width);
    for (const size_t y : order_of_rows(frame)) {
      check(DGifGetLine(gif_, indices.data(), frame.Width));
      uint8_t* out = raster.row(frame.Top + y) + 2L * frame.Left;
      for (const GifPixelType index : indices) {
        *out++ = index;
        *out++ = index == transparent ? 0 : 255;
      }
    }
    return raster;
  }

 private:
  static std::vector<int> order_of_rows(const GifImageDesc& frame) {
    using Passes = std::vector<std::array<int, 2>>;
    std::vector<int> rows;
    for (const auto [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) rows.push_back(y);
    }
    return rows;
  }

  /// Moves to the first frame, and returns the palette index of its transparent colour.
  int find_first_frame() {
    GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_, &type));
      if (type == TERMINATE_RECORD_TYPE) fail(D_GIF_ERR_NO_IMAG_DSCR);
      if (type != EXTENSION_RECORD_TYPE) continue;
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_, &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
        DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
    }
    check(DGifGetImageDesc(gif_));
    return control.TransparentColor;
  }

  void check(int result) const {
    if (result != GIF_OK) fail(gif_->Error);
  }

  [[noreturn]] void fail(int code) const {
    if (ran_out_) throw Error(kCutShort);
    const char* reason = GifErrorString(code);
    throw Error(std::string("bad GIF: ") + (reason != nullptr ? reason : "it cannot be decoded"));
  }

  static int supply(GifFileType* gif, GifByteType* out, int count) {
    auto* self = static_cast<Decoder*>(gif->UserData);
    const size_t copied = self->unread_.copy(reinterpret_cast<char*>(out), count);
    self->unread_.remove_prefix(copied);
    self->ran_out_ |= copied < static_cast<size_t>(count);
    return static_cast<int>(copied);
  }

  std::string_view unread_;
  bool ran_out_ = false;
  GifFileType* gif_ = nullptr;
};

}  // namespace

Raster decode_gif(std::string_view bytes) { return Decoder(bytes).decode(); }

}  // namespace limn
