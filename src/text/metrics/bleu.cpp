#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "limn/metrics/sentence_metrics.h"

namespace limn {
namespace {

/// Adds the official scorer's small constants against empty counts. They are visible in scores near
/// zero.
double guarded_ratio(int64_t numerator, int64_t denominator) {
  return (static_cast<double>(numerator) + 1e-15) / (static_cast<double>(denominator) + 1e-9);
}

/// Returns the reference length that is closest to the candidate's. The shorter wins a tie.
int64_t closest_length(const Sentence& candidate, std::span<const Sentence> references) {
  const auto distance = [&](const Sentence& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(candidate)), reference.size());
  };
  return std::ssize(*std::ranges::min_element(references, {}, distance));
}

}  // namespace

void CorpusBleu::add(const Sentence& candidate, std::span<const Sentence> references) {
  const std::vector<NGramCount> limits = highest_counts(references);
  for (const auto& [ngram, count] : count_ngrams(candidate)) {
    proposed_[ngram.order() - 1] += count;
    const auto limit = std::ranges::lower_bound(limits, ngram, {}, &NGramCount::ngram);
    if (limit != limits.end() && limit->ngram == ngram) {
      matched_[ngram.order() - 1] += std::min(count, limit->count);
    }
  }
  reference_length_ += closest_length(candidate, references);
}

std::array<double, kMaxOrder> CorpusBleu::scores() const {
  const double length_ratio = guarded_ratio(proposed_[0], reference_length_);
  const double brevity_penalty = length_ratio < 1 ? std::exp(1 - 1 / length_ratio) : 1;
  std::array<double, kMaxOrder> bleu{};
  double precisions = 1;
  for (int n = 0; n < kMaxOrder; ++n) {
    precisions *= guarded_ratio(matched_[n], proposed_[n]);
    bleu[n] = brevity_penalty * std::pow(precisions, 1.0 / (n + 1));
  }
  return bleu;
}

}  // namespace limn
