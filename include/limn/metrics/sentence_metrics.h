// The metrics on sentences that are already tokenised. `references` must never be empty.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "limn/metrics/ngrams.h"

namespace limn {

/// BLEU (Papineni et al., 2002) sums counts over the corpus; it is not a mean over images.
class CorpusBleu {
 public:
  void add(const Sentence& candidate, std::span<const Sentence> references);
  /// BLEU-1 to BLEU-4.
  std::array<double, kMaxOrder> scores() const;

 private:
  std::array<int64_t, kMaxOrder> matched_{};
  std::array<int64_t, kMaxOrder> proposed_{};
  int64_t reference_length_ = 0;
};

/// One image's ROUGE-L (Lin, 2004).
double rouge_l(const Sentence& candidate, std::span<const Sentence> references);

/// How many images have each n-gram in their references. CIDEr weighs rare n-grams higher.
class DocumentFrequencies {
 public:
  void add_image(std::span<const Sentence> references);
  /// log(images / images with `ngram`), where an unseen n-gram counts as seen once.
  double inverse(const NGram& ngram) const;

 private:
  std::unordered_map<NGram, int64_t, NGramHash> images_with_;
  int64_t images_ = 0;
};

/// One image's CIDEr-D (Vedantam et al., 2015), from 0 to 10.
double cider_d(const Sentence& candidate, std::span<const Sentence> references,
               const DocumentFrequencies& frequencies);
/// Scores several candidates against the same references.
std::vector<double> cider_d_of_each(std::span<const Sentence> candidates,
                                    std::span<const Sentence> references,
                                    const DocumentFrequencies& frequencies);

}  // namespace limn
