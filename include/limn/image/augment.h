#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "limn/core/random.h"

namespace limn {

struct Augmentation {
  bool crop = false;
  bool flip = false;
  bool distort = false;
  uint64_t seed = 0;
};

/// Parses "none", or a comma-separated list of crop, flip and distort. Throws a UsageError.
Augmentation parse_augmentation(const std::string& list);

/// Whether the caption says left or right, so that flipping the image would make it false. The
/// check knows English and a few other languages.
bool mentions_a_side(std::string_view caption);

/// An affine map from an output pixel to its position in the input. Both are measured from the
/// image's centre, in units of its side.
struct Distortion {
  double xx = 1;
  double xy = 0;
  double yx = 0;
  double yy = 1;
  double shift_x = 0;
  double shift_y = 0;
};

/// Draws a random scale, shear, rotation and shift, each of which is applied half of the time.
Distortion draw_distortion(Random& random);

// Both functions change `planes`, which is [3, size, size], in place.
void flip(std::span<uint8_t> planes, int size);
/// Samples bilinearly. Positions outside the image take the nearest edge pixel.
void distort(std::span<uint8_t> planes, int size, const Distortion& how);

}  // namespace limn
