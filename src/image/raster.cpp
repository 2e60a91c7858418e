// Converts a file's samples to what a viewer shows: 8 bits, sRGB, on white, and upright.
#include <libexif/exif-data.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "image_codecs.h"

namespace limn {
namespace {

using Bytes = std::vector<uint8_t>;

/// Scanners and satellites put 8, 10 or 12 bits in a 16-bit file, which would look black. `used` is
/// the bitwise OR of the samples. A depth that the file declares is believed.
uint32_t real_max_value(const Raster& raster, uint32_t used) {
  if (raster.max_value != 0xFFFF) return raster.max_value;
  if (const int declared = raster.significant_bits; declared < 16) {
    // PNG asks for such samples to be shifted up, but some programs leave them as they are.
    const bool shifted = used >> declared != 0 || std::countr_zero(used) >= 16 - declared;
    return shifted ? 0xFFFF : (1U << declared) - 1;
  }
  return used <= 0xFF ? 0xFF : used <= 0x3FF ? 0x3FF : used <= 0xFFF ? 0xFFF : 0xFFFF;
}

/// Leaves 8-bit colours in `raster.samples`, and returns the alpha plane if there is one.
Bytes reduce_to_8_bits(Raster& raster) {
  if (raster.max_value == 0xFF && !raster.has_alpha && !raster.inverted) return {};
  const size_t area = raster.width * raster.height;
  const int channels = raster.channels();
  uint32_t used_by_colours = 0;
  uint32_t used_by_alpha = 0;
  for (size_t i = 0; raster.max_value == 0xFFFF && i < area; ++i) {
    for (int c = 0; c < raster.colours; ++c) used_by_colours |= raster.get(i * channels + c);
    if (raster.has_alpha) used_by_alpha |= raster.get(i * channels + raster.colours);
  }
  const uint32_t white = real_max_value(raster, used_by_colours);
  const uint32_t opaque = real_max_value(raster, used_by_alpha | used_by_colours);
  const auto level = [&](size_t index, uint32_t most) -> uint32_t {
    const uint32_t value = std::min(raster.get(index), most);
    if (most == 0xFF) return value;
    return most == 0xFFFF && raster.keeps_high_byte ? value >> 8 : (value * 255 + most / 2) / most;
  };

  Bytes alpha(raster.has_alpha ? area : 0);
  uint8_t* out = raster.samples.data();  // Writing never overtakes reading.
  for (size_t i = 0; i < area; ++i) {
    if (raster.has_alpha) alpha[i] = level(i * channels + raster.colours, opaque);
    const uint32_t cover = raster.premultiplied ? alpha[i] : 0;
    for (int c = 0; c < raster.colours; ++c) {
      uint32_t value = level(i * channels + c, white);
      if (cover != 0) value = std::min(255U, (value * 255 + cover / 2) / cover);
      *out++ = raster.inverted ? 255 - value : value;
    }
  }
  raster.samples.resize(area * raster.colours);
  return alpha;
}

Bytes to_rgb(Bytes pixels, int colours) {
  if (colours == 3) return pixels;
  Bytes rgb(pixels.size() / colours * 3);
  uint8_t* out = rgb.data();
  for (size_t i = 0; i < pixels.size(); i += colours) {
    for (size_t c = 0; c < 3; ++c) {
      *out++ =
          colours == 1 ? pixels[i] : ((255 - pixels[i + c]) * (255 - pixels[i + 3]) + 127) / 255;
    }
  }
  return rgb;
}

Bytes look_up(const Bytes& indices, const Bytes& palette) {
  Bytes rgb(indices.size() * 3);
  for (size_t i = 0; i < indices.size(); ++i)
    std::memcpy(&rgb[3 * i], &palette[3UL * indices[i]], 3);
  return rgb;
}

void composite_on_white(Bytes& rgb, const Bytes& alpha) {
  for (size_t i = 0; i < rgb.size(); ++i)
    rgb[i] = 255 - ((255 - rgb[i]) * alpha[i / 3] + 127) / 255;
}

Image turned(const Image& image, int orientation) {
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Image result =
      transposed ? blank_image(image.height, image.width) : blank_image(image.width, image.height);
  uint8_t* out = result.rgb.data();
  for (size_t row = 0; row < static_cast<size_t>(result.height); ++row) {
    for (size_t column = 0; column < static_cast<size_t>(result.width); ++column, out += 3) {
      size_t x = transposed ? row : column;
      size_t y = transposed ? column : row;
      if (from_right) x = image.width - 1 - x;
      if (from_bottom) y = image.height - 1 - y;
      std::memcpy(out, &image.rgb[(y * image.width + x) * 3], 3);
    }
  }
  return result;
}

}  // namespace

void Raster::allocate() {
  require_sane_size(width, height);
  samples.resize(height * row_bytes());
}

uint32_t Raster::get(size_t index) const {
  return max_value > 0xFF ? samples[2 * index] | samples[2 * index + 1] << 8 : samples[index];
}

void Raster::set(size_t index, uint32_t value) {
  if (max_value > 0xFF) samples[2 * index + 1] = value >> 8;
  samples[max_value > 0xFF ? 2 * index : index] = value;
}

uint32_t packed_sample(std::string_view row, int64_t index, int bits) {
  const int64_t end = (index + 1) * bits;
  uint32_t window = 0;
  for (int64_t at = index * bits / 8; at * 8 < end; ++at) {
    window = window << 8 | static_cast<uint8_t>(row[at]);
  }
  return window >> (-end & 7) & ((1U << bits) - 1);
}

int exif_orientation(std::string_view exif) {
  // libexif expects JPEG's "Exif" prefix, which PNG never has and WebP may lack.
  std::string block(exif);
  if (!exif.starts_with("Exif")) block.insert(0, "Exif\0\0", 6);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(),
                                                                   exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Image to_upright_srgb(Raster raster) {
  std::vector<std::string_view> conversions;
  const auto note = [&](bool happens, std::string_view name) {
    if (happens) conversions.push_back(name);
    return happens;
  };
  const bool indexed = !raster.palette.empty();
  note(indexed || raster.had_palette, "palette");
  note(raster.colours == 1 && !indexed, "grey");
  note(raster.colours == 4, "CMYK");
  note(raster.max_value > 0xFF, "16-bit");
  const Bytes alpha = reduce_to_8_bits(raster);

  const int colours = indexed ? 3 : raster.colours;
  Bytes& stored = indexed ? raster.palette : raster.samples;
  Bytes rgb = apply_profile(raster.profile, colours, stored);
  if (!note(!rgb.empty(), "profile")) rgb = to_rgb(std::move(stored), colours);
  if (indexed) rgb = look_up(raster.samples, rgb);
  raster.samples = Bytes();
  if (note(std::ranges::count(alpha, 255) < std::ssize(alpha), "alpha"))
    composite_on_white(rgb, alpha);

  Image image{static_cast<int>(raster.width), static_cast<int>(raster.height), std::move(rgb)};
  if (note(raster.orientation >= 2 && raster.orientation <= 8, "turned")) {
    image = turned(image, raster.orientation);
  }
  image.conversions = std::move(conversions);
  return image;
}

}  // namespace limn
