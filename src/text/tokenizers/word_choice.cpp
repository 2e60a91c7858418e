#include "limn/text/word_choice.h"

#include <algorithm>
#include <map>
#include <utility>

#include "unicode.h"

namespace limn {
namespace {

/// A word with its negated count, so that sorting puts the commonest first.
using Ranked = std::pair<int64_t, std::string>;

struct Word {
  int64_t count = 0;
  std::vector<Ranked> spellings;

  Ranked rank() const { return {-count, std::ranges::min(spellings).second}; }
};

}  // namespace

std::string word_key(const std::string& spelling, TokenizerKind tokenizer) {
  return tokenizer == TokenizerKind::kPretokenized ? spelling : unicode::folded(spelling);
}

WordChoice choose_words(const WordCounts& counts, int64_t threshold, TokenizerKind tokenizer) {
  std::unordered_map<std::string, Word> by_key;
  int64_t total = 0;
  for (const auto& [spelling, count] : counts) {
    Word& word = by_key[word_key(spelling, tokenizer)];
    word.count += count;
    word.spellings.emplace_back(-count, spelling);
    total += count;
  }
  std::map<Ranked, const Word*> kept;
  for (const auto& [key, word] : by_key) {
    if (word.count > threshold && key != Vocabulary::kUnknown) kept[word.rank()] = &word;
  }

  WordChoice choice;
  std::vector<std::string> words;
  for (const auto& [rank, word] : kept) {
    for (const Ranked& spelling : word->spellings)
      choice.index_of[spelling.second] = std::ssize(words);
    words.push_back(rank.second);
  }
  int64_t unknown = 0;
  for (const auto& [spelling, count] : counts) {
    if (choice.index_of.try_emplace(spelling, std::ssize(words)).second) unknown += count;
  }
  if (unknown > 0) words.emplace_back(Vocabulary::kUnknown);
  choice.vocabulary = Vocabulary(std::move(words), tokenizer);
  choice.unknown_rate =
      static_cast<double>(unknown) / static_cast<double>(std::max<int64_t>(total, 1));
  return choice;
}

}  // namespace limn
