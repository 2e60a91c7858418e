#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "image_codecs.h"

namespace limn {
namespace {

constexpr const char* kBad = "bad WebP: its pixels cannot be decoded";

std::string_view chunk_of(const WebPDemuxer* file, const char* name) {
  WebPChunkIterator chunk{};
  if (WebPDemuxGetChunk(file, name, 1, &chunk) == 0) return {};
  return {reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size};
}

}  // namespace

Raster decode_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  WebPIterator frame{};
  if (!file || WebPDemuxGetFrame(file.get(), 1, &frame) == 0) {
    const bool is_cut = ByteReader(bytes, 4).next<uint32_t>() > bytes.size() - 8;
    throw Error(is_cut ? kCutShort : kBad);
  }
  Raster raster{.width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH),
                .height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                .orientation = exif_orientation(chunk_of(file.get(), "EXIF")),
                .profile = std::string(chunk_of(file.get(), "ICCP"))};
  // What an animation's first frame does not cover stays transparent.
  raster.has_alpha =
      frame.has_alpha != 0 || frame.width < raster.width || frame.height < raster.height;
  raster.allocate();
  const size_t size = raster.samples.size();
  const size_t corner =
      std::min<size_t>(size, (frame.y_offset * raster.width + frame.x_offset) * raster.channels());
  const auto decode = raster.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(frame.fragment.bytes, frame.fragment.size, raster.row(0) + corner, size - corner,
             static_cast<int>(raster.row_bytes())) == nullptr) {
    throw Error(kBad);
  }
  return raster;
}

}  // namespace limn
