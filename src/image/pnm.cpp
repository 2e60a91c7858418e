// Netpbm's formats. P1 to P3 are black and white, grey and colour as text; P4 to P6 are the same in
// binary.
#include <algorithm>
#include <cctype>
#include <charconv>

#include "image_codecs.h"
#include "limn/core/tensor.h"

namespace limn {
namespace {

class Words {
 public:
  explicit Words(std::string_view text) : unread_(text) {}

  uint32_t number(size_t most_digits = std::string_view::npos) {
    skip_spaces_and_comments();
    if (unread_.empty()) throw Error(kCutShort);
    const std::string_view digits = unread_.substr(0, most_digits);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc()) throw Error("bad PPM: a number is missing or too large");
    unread_.remove_prefix(end - digits.begin());
    return value;
  }

  std::string_view unread() const { return unread_; }

 private:
  void skip_spaces_and_comments() {
    while (!unread_.empty()) {
      const bool comment = unread_.front() == '#';
      if (!comment && std::isspace(static_cast<unsigned char>(unread_.front())) == 0) return;
      unread_.remove_prefix(comment ? std::min(unread_.find_first_of("\r\n"), unread_.size()) : 1);
    }
  }

  std::string_view unread_;
};

}  // namespace

Raster decode_pnm(std::string_view bytes) {
  const int kind = bytes[1] - '1';
  const bool binary = kind >= 3;
  const bool bilevel = kind % 3 == 0;
  const int channels = kind % 3 == 2 ? 3 : 1;
  Words words(bytes.substr(2));
  const int64_t width = words.number();
  const int64_t height = words.number();
  const uint32_t white = bilevel ? 1 : words.number();
  if (white < 1 || white > 0xFFFF) throw Error("bad PPM: its largest value is not from 1 to 65535");
  require_sane_size(width, height);

  const int bits = bilevel ? 1 : white > 0xFF ? 16 : 8;
  // As text, a sample takes a byte at least. One byte of white space ends the header.
  const int64_t stride = ceil_div(width * channels * (binary ? bits : 8), 8);
  const std::string_view rows = ByteReader(words.unread(), 1).take(height, stride);
  Raster raster{.width = width,
                .height = height,
                .colours = channels,
                .inverted = bilevel,
                .max_value = white,
                .keeps_high_byte = false};
  raster.allocate();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t i = 0; i < width * channels; ++i) {
      const uint32_t sample = binary    ? packed_sample(rows.substr(y * stride), i, bits)
                              : bilevel ? words.number(1)
                                        : words.number();
      raster.set(y * width * channels + i, std::min(sample, white));
    }
  }
  return raster;
}

}  // namespace limn
