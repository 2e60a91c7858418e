#include <algorithm>
#include <cmath>

#include "limn/metrics/sentence_metrics.h"

namespace limn {
namespace {

struct Term {
  NGram ngram;
  double weight;
};

/// A sentence as one TF-IDF vector for each order.
struct TfIdf {
  std::vector<Term> terms;  ///< Sorted by n-gram.
  std::array<double, kMaxOrder> squared_norms{};
  double length = 0;
};

TfIdf weigh(const Sentence& sentence, const DocumentFrequencies& frequencies) {
  TfIdf vectors{.length = static_cast<double>(sentence.size())};
  vectors.terms.reserve(sentence.size() * kMaxOrder);
  for (const auto& [ngram, count] : count_ngrams(sentence)) {
    const double weight = count * frequencies.inverse(ngram);
    vectors.terms.push_back({ngram, weight});
    vectors.squared_norms[ngram.order() - 1] += weight * weight;
  }
  return vectors;
}

/// The mean cosine over the orders. The clipping and the length penalty, which make it CIDEr-D,
/// keep a candidate from gaining by repeating rare words.
double similarity(const TfIdf& candidate, const TfIdf& reference) {
  std::array<double, kMaxOrder> products{};
  for (const auto& [ngram, weight] : candidate.terms) {
    const auto match = std::ranges::lower_bound(reference.terms, ngram, {}, &Term::ngram);
    if (match != reference.terms.end() && match->ngram == ngram) {
      products[ngram.order() - 1] += std::min(weight, match->weight) * match->weight;
    }
  }
  double cosines = 0;
  for (int n = 0; n < kMaxOrder; ++n) {
    if (products[n] == 0) continue;
    cosines += products[n] / std::sqrt(candidate.squared_norms[n] * reference.squared_norms[n]);
  }
  constexpr double kSigma = 6;
  const double gap = candidate.length - reference.length;
  return cosines / kMaxOrder * std::exp(-gap * gap / (2 * kSigma * kSigma));
}

}  // namespace

void DocumentFrequencies::add_image(std::span<const Sentence> references) {
  for (const NGramCount& entry : highest_counts(references)) ++images_with_[entry.ngram];
  ++images_;
}

double DocumentFrequencies::inverse(const NGram& ngram) const {
  if (images_ == 0) return 0;
  const auto entry = images_with_.find(ngram);
  const int64_t frequency = entry == images_with_.end() ? 1 : entry->second;
  return std::log(static_cast<double>(images_) / static_cast<double>(frequency));
}

double cider_d(const Sentence& candidate, std::span<const Sentence> references,
               const DocumentFrequencies& frequencies) {
  return cider_d_of_each({&candidate, 1}, references, frequencies)[0];
}

std::vector<double> cider_d_of_each(std::span<const Sentence> candidates,
                                    std::span<const Sentence> references,
                                    const DocumentFrequencies& frequencies) {
  std::vector<TfIdf> weighed;
  for (const Sentence& reference : references) weighed.push_back(weigh(reference, frequencies));
  std::vector<double> scores;
  for (const Sentence& candidate : candidates) {
    const TfIdf vectors = weigh(candidate, frequencies);
    double sum = 0;
    for (const TfIdf& reference : weighed) sum += similarity(vectors, reference);
    scores.push_back(10 * sum / static_cast<double>(references.size()));
  }
  return scores;
}

}  // namespace limn
