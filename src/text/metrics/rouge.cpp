#include <algorithm>
#include <utility>

#include "limn/metrics/sentence_metrics.h"

namespace limn {
namespace {

int longest_common_subsequence(const Sentence& first, const Sentence& second) {
  std::vector<int> row(second.size() + 1);
  for (const int32_t word : first) {
    int diagonal = 0;
    for (size_t j = 0; j < second.size(); ++j) {
      const int length = word == second[j] ? diagonal + 1 : std::max(row[j], row[j + 1]);
      diagonal = std::exchange(row[j + 1], length);
    }
  }
  return row.back();
}

}  // namespace

double rouge_l(const Sentence& candidate, std::span<const Sentence> references) {
  // The best precision and the best recall may come from different references.
  double precision = 0;
  double recall = 0;
  for (const Sentence& reference : references) {
    const double common = longest_common_subsequence(candidate, reference);
    if (common == 0) continue;
    precision = std::max(precision, common / static_cast<double>(candidate.size()));
    recall = std::max(recall, common / static_cast<double>(reference.size()));
  }
  if (precision == 0) return 0;
  constexpr double kBeta = 1.2;
  return (1 + kBeta * kBeta) * precision * recall / (recall + kBeta * kBeta * precision);
}

}  // namespace limn
