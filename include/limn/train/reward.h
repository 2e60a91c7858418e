#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "limn/data/dataset.h"
#include "limn/decoding/search.h"
#include "limn/metrics/sentence_metrics.h"

namespace limn {

/// CIDEr-D against a train image's captions, with the train split's frequencies.
///
/// END counts as a word, or a caption would gain by stopping on "with a". The references are the
/// raw captions where the data has them, since labels are cut short; and UNK never matches.
class Reward {
 public:
  explicit Reward(const Dataset& dataset);
  std::vector<double> operator()(int64_t image, std::span<const Hypothesis> samples) const;

 private:
  int32_t end_;
  std::vector<std::vector<Sentence>> references_;  ///< By image.
  DocumentFrequencies frequencies_;
};

}  // namespace limn
