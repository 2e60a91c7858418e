// What decoding does to log-probabilities between the softmax and the choice.
#pragma once

#include <cmath>
#include <cstdint>

#include "limn/backend/ops.h"
#include "math/portable.h"

namespace limn::math {

/// Returns log(exp(a) + exp(b)) without overflow.
LIMN_PORTABLE float log_add(float a, float b) {
  const float larger = a > b ? a : b;
  return larger == -INFINITY ? larger : larger + log1pf(expf(-fabsf(a - b)));
}

class Ban {
 public:
  explicit Ban(const ops::BanWords& op)
      : log_probs_(op.log_probs.as<float>()),
        history_(op.history.as<int32_t>()),
        columns_(op.log_probs.columns()),
        length_(op.history ? op.history.columns() : 0),
        word_(op.word) {}

  LIMN_PORTABLE void apply(int64_t row) const {
    float* log_probs = log_probs_ + row * columns_;
    if (word_ != ops::kNone) log_probs[word_] = -INFINITY;
    for (int64_t i = row * length_, end = i + length_; i + 2 < end; ++i) {
      if (history_[i] == history_[end - 2] && history_[i + 1] == history_[end - 1]) {
        log_probs[history_[i + 2]] = -INFINITY;
      }
    }
  }

 private:
  float* log_probs_;
  const int32_t* history_;
  int64_t columns_;
  int64_t length_;
  int32_t word_;
};

}  // namespace limn::math
