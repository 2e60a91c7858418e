#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace limn {

/// A sentence as word indices from 0. Any numbering will do if all sentences share it.
using Sentence = std::vector<int32_t>;

inline constexpr int kMaxOrder = 4;

/// Up to four consecutive words, padded with kNoWord.
struct NGram {
  static constexpr int32_t kNoWord = -1;

  std::array<int32_t, kMaxOrder> words{kNoWord, kNoWord, kNoWord, kNoWord};

  /// The number of words.
  int order() const;
  auto operator<=>(const NGram&) const = default;
};

struct NGramHash {
  size_t operator()(const NGram& ngram) const;
};

struct NGramCount {
  NGram ngram;
  int count = 0;
};

/// Counts the distinct n-grams of every order. The result is sorted by n-gram.
std::vector<NGramCount> count_ngrams(const Sentence& sentence);
/// As `count_ngrams`, with the highest count that any one of `sentences` has.
std::vector<NGramCount> highest_counts(std::span<const Sentence> sentences);

}  // namespace limn
