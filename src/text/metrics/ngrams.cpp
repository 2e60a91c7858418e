#include "limn/metrics/ngrams.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace limn {
namespace {

/// Sorts the counts, and merges the entries of equal n-grams with `combine`.
template <typename Combine>
std::vector<NGramCount> merge_equal(std::vector<NGramCount> entries, Combine combine) {
  std::ranges::sort(entries, {}, &NGramCount::ngram);
  std::vector<NGramCount> merged;
  merged.reserve(entries.size());
  for (const NGramCount& entry : entries) {
    if (!merged.empty() && merged.back().ngram == entry.ngram) {
      merged.back().count = combine(merged.back().count, entry.count);
    } else {
      merged.push_back(entry);
    }
  }
  return merged;
}

}  // namespace

int NGram::order() const {
  return static_cast<int>(std::ranges::find(words, kNoWord) - words.begin());
}

size_t NGramHash::operator()(const NGram& ngram) const {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(ngram.words.data()), sizeof(ngram.words)});
}

std::vector<NGramCount> count_ngrams(const Sentence& sentence) {
  std::vector<NGramCount> entries;
  entries.reserve(sentence.size() * kMaxOrder);
  for (size_t start = 0; start < sentence.size(); ++start) {
    NGram ngram;
    for (size_t i = 0; i < kMaxOrder && start + i < sentence.size(); ++i) {
      ngram.words[i] = sentence[start + i];
      entries.push_back({ngram, 1});
    }
  }
  return merge_equal(std::move(entries), std::plus());
}

std::vector<NGramCount> highest_counts(std::span<const Sentence> sentences) {
  std::vector<NGramCount> entries;
  for (const Sentence& sentence : sentences) {
    const std::vector<NGramCount> counts = count_ngrams(sentence);
    entries.insert(entries.end(), counts.begin(), counts.end());
  }
  return merge_equal(std::move(entries), std::ranges::max);
}

}  // namespace limn
