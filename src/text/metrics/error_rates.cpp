#include "limn/metrics/error_rates.h"

#include <algorithm>

#include "limn/core/random.h"

namespace limn {
namespace {

Symbols joined_into_words(const Symbols& symbols) {
  Symbols words(symbols.empty() ? 0 : 1);
  for (const std::string& symbol : symbols) {
    if (symbol == kGap) {
      words.emplace_back();
    } else {
      words.back() += symbol;
    }
  }
  return words;
}

void add_line(ErrorRate& rate, const Symbols& reference, const Symbols& prediction) {
  ErrorCounts counts{.length = std::ssize(reference)};
  for (const auto& [expected, found] : align(reference, prediction)) {
    if (expected == found) continue;
    ++(expected.empty() ? counts.insertions
       : found.empty()  ? counts.deletions
                        : counts.substitutions);
  }
  rate.total += rate.lines.emplace_back(counts);
}

}  // namespace

std::vector<Edit> align(const Symbols& reference, const Symbols& prediction) {
  const size_t width = prediction.size() + 1;
  std::vector<int32_t> distances((reference.size() + 1) * width);
  const auto at = [&](size_t i, size_t j) -> int32_t& { return distances[i * width + j]; };
  const auto paired = [&](size_t i, size_t j) {
    return at(i - 1, j - 1) + (reference[i - 1] == prediction[j - 1] ? 0 : 1);
  };
  for (size_t i = 0; i <= reference.size(); ++i) {
    for (size_t j = 0; j < width; ++j) {
      at(i, j) = i == 0 || j == 0 ? static_cast<int32_t>(i + j)
                                  : std::min({paired(i, j), at(i - 1, j) + 1, at(i, j - 1) + 1});
    }
  }
  std::vector<Edit> edits;
  for (size_t i = reference.size(), j = prediction.size(); i + j > 0;) {
    if (i > 0 && j > 0 && at(i, j) == paired(i, j)) {
      edits.push_back({reference[--i], prediction[--j]});
    } else if (i > 0 && at(i, j) == at(i - 1, j) + 1) {
      edits.push_back({reference[--i], ""});
    } else {
      edits.push_back({"", prediction[--j]});
    }
  }
  std::ranges::reverse(edits);
  return edits;
}

double ErrorCounts::rate() const {
  return 100.0 * static_cast<double>(errors()) / static_cast<double>(std::max<int64_t>(1, length));
}

ErrorCounts& ErrorCounts::operator+=(const ErrorCounts& more) {
  substitutions += more.substitutions;
  deletions += more.deletions;
  insertions += more.insertions;
  length += more.length;
  return *this;
}

std::pair<double, double> ErrorRate::interval() const {
  constexpr size_t kResamples = 1000;
  constexpr size_t kInEachTail = kResamples / 40;
  Random random(0, "bootstrap");
  std::vector<double> rates(kResamples);
  for (double& rate : rates) {
    ErrorCounts sum;
    for (size_t i = 0; i < lines.size(); ++i) sum += lines[random.below(std::ssize(lines))];
    rate = sum.rate();
  }
  std::ranges::sort(rates);
  return {rates[kInEachTail], rates[kResamples - 1 - kInEachTail]};
}

void ErrorRates::add(const Symbols& reference, const Symbols& prediction) {
  add_line(characters, reference, prediction);
  add_line(words, joined_into_words(reference), joined_into_words(prediction));
}

Metrics ErrorRates::metrics() const {
  return {{"CER", characters.total.rate()}, {"WER", words.total.rate()}};
}

}  // namespace limn
