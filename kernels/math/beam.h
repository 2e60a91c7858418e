// Each continuation finds its own rank in the beam by counting those that beat it. That needs no
// sort, no shared memory and no barrier, and most stop counting after a parent or two.
#pragma once

#include <cmath>
#include <cstdint>

#include "limn/backend/ops.h"
#include "math/portable.h"

namespace limn::math {

class BeamStep {
 public:
  explicit BeamStep(const ops::ExtendBeams& op)
      : scores_(op.scores.as<float>()),
        words_(op.words.as<int32_t>()),
        choices_(op.choices.as<int32_t>()),
        log_probs_(op.log_probs.as<float>()),
        next_scores_(op.next_scores.as<float>()),
        next_words_(op.next_words.as<int32_t>()),
        parents_(op.parents.as<int32_t>()),
        beams_(op.choices.rows() / op.parents.rows()),
        width_(op.choices.columns()),
        kept_(op.parents.columns()),
        end_(op.end) {}

  /// `choice` is an element of `choices`. It is written out if it is among its image's best.
  LIMN_PORTABLE void place(int64_t choice) const {
    const int64_t parent = choice / width_;
    const int64_t image = parent / beams_;
    const float score = score_of(parent, choice);
    int64_t rank = 0;
    for (int64_t rival = image * beams_; rival < (image + 1) * beams_ && rank < kept_; ++rival) {
      rank += count_ahead(rival, choice, score);
    }
    if (rank >= kept_) return;
    next_scores_[image * kept_ + rank] = score;
    next_words_[image * kept_ + rank] = choices_[choice];
    parents_[image * kept_ + rank] = static_cast<int32_t>(parent);
  }

 private:
  LIMN_PORTABLE float score_of(int64_t parent, int64_t choice) const {
    if (scores_ != nullptr && words_[parent] == end_) return -INFINITY;
    const float score = (scores_ != nullptr ? scores_[parent] : 0.0F) + log_probs_[choice];
    return score > -INFINITY ? score : -INFINITY;  // A NaN becomes minus infinity.
  }

  /// A parent's choices are in order, so those that are ahead come first.
  LIMN_PORTABLE int64_t count_ahead(int64_t rival, int64_t choice, float score) const {
    int64_t low = rival * width_;
    for (int64_t high = low + width_; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      const float theirs = score_of(rival, middle);
      if (theirs > score || (theirs == score && middle < choice)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low - rival * width_;
  }

  const float* scores_;
  const int32_t* words_;
  const int32_t* choices_;
  const float* log_probs_;
  float* next_scores_;
  int32_t* next_words_;
  int32_t* parents_;
  int64_t beams_;
  int64_t width_;
  int64_t kept_;
  int32_t end_;
};

}  // namespace limn::math
