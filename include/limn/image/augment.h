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
};

/// "none", or some of crop, flip and distort with commas between. Throws a UsageError.
Augmentation parse_augmentation(const std::string& list);

/// Whether a mirror image would make it false. It knows English and a few other languages.
bool mentions_a_side(std::string_view caption);

/// From an output pixel to where it is taken from, both measured from the centre in sides.
struct Distortion {
  double xx = 1;
  double xy = 0;
  double yx = 0;
  double yy = 1;
  double shift_x = 0;
  double shift_y = 0;
};

/// Scale, shear, rotation and shift, each applied half of the time.
Distortion draw_distortion(Random& random);

// Both change [3, size, size] in place.
void flip(std::span<uint8_t> planes, int size);
/// Bilinear. The edges are repeated outwards.
void distort(std::span<uint8_t> planes, int size, const Distortion& how);

}  // namespace limn
