// The second stage of a sum over a line, which joins its frames' partial sums in order.
#pragma once

#include <cmath>
#include <cstdint>

#include "math/portable.h"

namespace limn::math {

/// One channel of the frames of one line.
struct LinePartials {
  const float* first;
  int64_t stride;
  int frames;

  LIMN_PORTABLE float sum() const {
    float total = 0;
    for (int frame = 0; frame < frames; ++frame) total += first[frame * stride];
    return total;
  }
};

/// `partials` is [frames, size], and `index` counts through [lines, size].
LIMN_PORTABLE LinePartials line_partials(const float* partials, const int32_t* spans, int64_t size,
                                         int64_t index) {
  const int32_t* span = spans + 2 * (index / size);
  return {partials + span[0] * size + index % size, size, span[1]};
}

/// Each frame has its means, and then its variances about them. The line gets its means, and then
/// its inverse deviations. `index` counts through [lines, channels].
LIMN_PORTABLE void join_moments(const float* partials, const int32_t* spans, int64_t channels,
                                float epsilon, int64_t index, float* moments) {
  const int64_t at = index / channels * 2 * channels + index % channels;
  const LinePartials means = line_partials(partials, spans, 2 * channels, at);
  const float mean = means.sum() / static_cast<float>(means.frames);
  float variance = line_partials(partials, spans, 2 * channels, at + channels).sum();
  for (int frame = 0; frame < means.frames; ++frame) {
    const float offset = means.first[frame * means.stride] - mean;
    variance += offset * offset;
  }
  moments[at] = mean;
  moments[at + channels] = 1 / sqrtf(variance / static_cast<float>(means.frames) + epsilon);
}

}  // namespace limn::math
