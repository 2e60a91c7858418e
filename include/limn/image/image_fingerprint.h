#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "limn/image/image.h"

namespace limn {

/// What identifies a picture, whatever its file is called.
struct ImageFingerprint {
  static constexpr int kHashBits = 48;

  /// The hash of the decoded pixels, which does not depend on the model's size. 0 if unknown.
  uint64_t decoded = 0;
  /// The hash of the square planes that a model reads.
  uint64_t resized = 0;
  /// A 3 x 3 thumbnail of each colour plane, which changes little under resizing and recompression.
  std::array<uint8_t, 27> thumbnail{};

  auto operator<=>(const ImageFingerprint&) const = default;

  /// Whether the thumbnails are close enough for one picture saved twice. Different pictures can
  /// pass too, so a caller needs other evidence as well.
  bool looks_like(const ImageFingerprint& other) const;
};

uint64_t hash_pixels(std::span<const uint8_t> pixels);
/// `planes` is [3, size, size]. `decoded` is the picture that they were made from, if at hand.
ImageFingerprint fingerprint_of(std::span<const uint8_t> planes, int size,
                                const Image* decoded = nullptr);

}  // namespace limn
