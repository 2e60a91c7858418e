#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "image_codecs.h"

namespace limn {
namespace {

constexpr const char* kBad = "bad WebP: its pixels cannot be decoded";

std::string_view exif_of(const WebPDemuxer* file) {
  WebPChunkIterator chunk{};
  if (WebPDemuxGetChunk(file, "EXIF", 1, &chunk) == 0) return {};
  return {reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size};
}

}  // namespace

Image decode_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  WebPIterator frame{};
  if (!file || WebPDemuxGetFrame(file.get(), 1, &frame) == 0) {
    const bool is_cut = ByteReader(bytes, 4).next<uint32_t>() > bytes.size() - 8;
    throw Error(is_cut ? kCutShort : kBad);
  }
  Image image = blank_image(WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH),
                            WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT));
  const size_t line = size_t{3} * image.width;
  const size_t corner =
      std::min(image.rgb.size(), frame.y_offset * line + frame.x_offset * size_t{3});
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, image.rgb.data() + corner,
                        image.rgb.size() - corner, static_cast<int>(line)) == nullptr) {
    throw Error(kBad);
  }
  if (frame.has_alpha != 0) image.conversions.emplace_back("alpha");
  return upright(std::move(image), exif_of(file.get()));
}

}  // namespace limn
