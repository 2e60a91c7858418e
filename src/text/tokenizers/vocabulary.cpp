#include "limn/text/vocabulary.h"

#include <fmt/format.h>

#include <utility>

#include "limn/core/error.h"

namespace limn {

Vocabulary::Vocabulary(std::vector<std::string> words, TokenizerKind tokenizer)
    : words_(std::move(words)), tokenizer_(tokenizer) {
  index_of_.reserve(words_.size());
  for (int32_t index = 0; index < size(); ++index) {
    if (!index_of_.emplace(words_[index], index).second) {
      throw Error(fmt::format("the word '{}' is in the vocabulary twice", words_[index]));
    }
  }
}

std::optional<int32_t> Vocabulary::find(const std::string& word) const {
  const auto entry = index_of_.find(word);
  if (entry == index_of_.end()) return std::nullopt;
  return entry->second;
}

std::string Vocabulary::decode(std::span<const int32_t> indices) const {
  std::string text;
  for (const int32_t index : indices) {
    if (index < 0 || index >= size()) {
      throw Error(fmt::format("word index {} is outside a vocabulary of {} words", index, size()));
    }
    const bool spaced = tokenizer_ != TokenizerKind::kChar;
    if (spaced && !text.empty()) text += ' ';
    text += !spaced && words_[index] == kUnknown ? "\uFFFD" : words_[index];
  }
  return text;
}

}  // namespace limn
