#pragma once

#include <cstdint>

#include "limn/nn/layers.h"

namespace limn::nn {

struct LossTargets {
  Tensor tokens;   ///< int32 [rows]; `ops::kNone` for padding
  Tensor weights;  ///< fp32 [rows]: each row's share of the gradient
  int64_t classes = 0;
  float smoothing = 0;  ///< Label smoothing, which only the gradient sees.
};

/// The most logits that exist at once: 256 MB in fp32.
constexpr int64_t kMostLogits = int64_t{1} << 26;

/// An output layer and its softmax cross-entropy. Returns each row's loss in fp32, and in training
/// seeds the backward pass with the gradient of the losses' weighted sum.
///
/// The logits of long captions over a large vocabulary would take gigabytes, so beyond
/// `most_logits` they are made and used up a chunk of rows at a time.
Temporary linear_cross_entropy(Tape& tape, const Linear& output, const Value& hidden,
                               const LossTargets& targets, int64_t most_logits = kMostLogits);

}  // namespace limn::nn
