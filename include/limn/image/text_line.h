// Pictures of one line of text.
#pragma once

#include <vector>

#include "limn/core/example.h"
#include "limn/core/random.h"
#include "limn/image/image.h"

namespace limn {

/// A taller line is shrunk to this when it is read.
constexpr int kTallestLine = 160;
/// The most times that a line may be wider than it is tall.
constexpr int kWidestLine = 300;

/// Makes a picture grey, with white paper and black ink whatever it was written on. Throws if it is
/// too wide to be a line.
TextLine to_text_line(const Image& picture);
Image to_picture(const TextLine& line);

/// A line as a model reads it, column after column. Ink is 1, and paper 0.
struct Ink {
  int64_t width = 0;
  int64_t height = 0;
  std::vector<float> values;
};
Ink to_ink(const TextLine& line, int64_t width, int64_t height);

/// Laia's distorter, and a grid that bends the letters. Each change has its own probability.
struct LineDistorter {
  double scale_prob = 0.5;
  double scale_stdv = 0.12;
  double shear_prob = 0.5;
  double shear_prec = 4;
  double rotate_prob = 0.5;
  double rotate_prec = 100;
  double translate_prob = 0.5;
  double translate_stdv = 0.02;
  double dilate_prob = 0.5;
  double dilate_srate = 0.4;
  double dilate_rrate = 1;
  double erode_prob = 0.5;
  double erode_srate = 0.8;
  double erode_rrate = 1.2;
  double grid_prob = 0;
  double grid_stdv = 0.03;

  /// The height stays, and the width follows the ink, so that no letter is lost off an end. A line
  /// that would leave the given range of widths is squeezed or stretched into it.
  Ink operator()(const Ink& line, int64_t narrowest, int64_t widest, Random& random) const;
};

}  // namespace limn
