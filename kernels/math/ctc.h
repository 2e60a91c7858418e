// CTC's lattice. Its states are a line's labels with a blank before, between and after them.
#pragma once

#include <cmath>
#include <cstdint>

#include "limn/backend/ops.h"
#include "math/portable.h"

namespace limn::math {

LIMN_PORTABLE float log_sum(float a, float b, float c) {
  const float largest = fmaxf(a, fmaxf(b, c));
  if (largest == -INFINITY) return a + b + c;
  return largest + logf(expf(a - largest) + expf(b - largest) + expf(c - largest));
}

struct CtcLine {
  const float* log_probs;  ///< These two begin at the line's first frame.
  float* lattice;
  const int32_t* labels;
  int64_t columns;
  int64_t stride;  ///< Between the frames of the lattice.
  int64_t half;    ///< From the forward variables to the backward ones.
  int frames;
  int states;

  LIMN_PORTABLE int class_of(int state) const { return state % 2 == 0 ? 0 : labels[state / 2]; }
  LIMN_PORTABLE float* row(bool backward, int frame) const {
    return lattice + (backward ? half : 0) + frame * stride;
  }

  /// Fills one cell from the step before. Both directions include the frame's own probability.
  LIMN_PORTABLE void advance(bool backward, int step, int state) const {
    const int frame = backward ? frames - 1 - step : step;
    const int towards = backward ? 1 : -1;
    const int behind = backward ? states - 1 - state : state;
    float sum = behind < 2 ? 0 : -INFINITY;
    if (step > 0) {
      const float* before = row(backward, frame + towards) + state;
      const bool may_skip = behind >= 2 && class_of(state) != class_of(state + 2 * towards);
      sum = log_sum(before[0], behind >= 1 ? before[towards] : -INFINITY,
                    may_skip ? before[towards + towards] : -INFINITY);
    }
    row(backward, frame)[state] = sum + log_probs[frame * columns + class_of(state)];
  }

  LIMN_PORTABLE float loss() const {
    const float* end = row(false, frames - 1) + states;
    return -log_sum(end[-1], states > 1 ? end[-2] : -INFINITY, -INFINITY);
  }

  /// The probability that the alignment is in this state at this frame.
  LIMN_PORTABLE float posterior(int frame, int state, float line_loss) const {
    return expf((row(false, frame)[state] + line_loss) +
                (row(true, frame)[state] - log_probs[frame * columns + class_of(state)]));
  }
};

/// The op's arguments as plain pointers.
struct CtcBatch {
  const float* log_probs;
  float* lattice;
  const int32_t* labels;
  const int32_t* spans;
  int64_t frames;
  int64_t columns;
  int64_t most_labels;

  LIMN_PORTABLE CtcLine line(int64_t index) const {
    const int32_t* own = labels + index * most_labels;
    int count = 0;
    while (count < most_labels && own[count] >= 0) ++count;
    const int64_t first = spans[2 * index];
    const int64_t stride = 2 * most_labels + 1;
    return {log_probs + first * columns,
            lattice + first * stride,
            own,
            columns,
            stride,
            frames * stride,
            spans[2 * index + 1],
            2 * count + 1};
  }
};

inline CtcBatch ctc_batch(const ops::Ctc& op) {
  return {op.log_probs.as<float>(),     op.lattice.as<float>(), op.labels.as<int32_t>(),
          op.strip.spans.as<int32_t>(), op.strip.frames(),      op.log_probs.columns(),
          op.labels.columns()};
}

}  // namespace limn::math
