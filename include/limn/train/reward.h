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
  /// A subword `tokenizer` has its samples decoded, and then cut into words as the references are.
  explicit Reward(const Dataset& dataset, const Tokenizer* tokenizer = nullptr);
  std::vector<double> operator()(int64_t image, std::span<const Hypothesis> samples) const;

 private:
  /// Maps words to token ids. A word outside the vocabulary gets an id that no label can match.
  class Numbering {
   public:
    explicit Numbering(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {}
    int32_t operator()(const std::string& word);
    Sentence of_text(const std::string& text);

   private:
    const Vocabulary* vocabulary_;
    std::unordered_map<std::string, int32_t> others_;
  };

  const Tokenizer* tokenizer_;
  mutable Numbering number_;
  int32_t end_;
  std::vector<std::vector<Sentence>> references_;  ///< By image.
  DocumentFrequencies frequencies_;
};

}  // namespace limn
