// Builds a vocabulary from the word counts of all captions.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "limn/text/vocabulary.h"

namespace limn {

using WordCounts = std::unordered_map<std::string, int64_t>;

struct WordChoice {
  Vocabulary vocabulary;
  /// The vocabulary index of every spelling that was counted. A rare word has UNK's index.
  std::unordered_map<std::string, int32_t> index_of;
  double unknown_rate = 0;  ///< The share of all words that became UNK.
};

/// Keeps the words that occur more than `threshold` times, commonest first and ties in byte order,
/// and appends UNK if any word was left out. Unless the text is pretokenized, spellings with the
/// same `word_key` count as one word, which is written in its commonest spelling.
WordChoice choose_words(const WordCounts& counts, int64_t threshold, TokenizerKind tokenizer);

/// Returns a key that all the spellings of one word share.
std::string word_key(const std::string& spelling, TokenizerKind tokenizer);

/// With more UNK than this, a model lacks many of the words that its pictures need.
constexpr double kHighUnknownRate = 0.1;

}  // namespace limn
