#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "limn/text/tokenizer.h"

namespace limn {

/// Words and their indices. In memory a word's index counts from 0, and `size()` itself is START as
/// an input and END as a target. Only NeuralTalk2's files count from 1.
class Vocabulary {
 public:
  static constexpr std::string_view kUnknown = "UNK";

  Vocabulary() = default;
  /// Throws if a word is repeated.
  explicit Vocabulary(std::vector<std::string> words,
                      TokenizerKind tokenizer = TokenizerKind::kWord);

  int32_t size() const { return static_cast<int32_t>(words_.size()); }
  const std::vector<std::string>& words() const { return words_; }
  std::optional<int32_t> find(const std::string& word) const;
  TokenizerKind tokenizer() const { return tokenizer_; }
  /// Joins word tokens with spaces, and character tokens with nothing. Among characters, UNK is
  /// written as U+FFFD.
  std::string decode(std::span<const int32_t> indices) const;

 private:
  std::vector<std::string> words_;
  std::unordered_map<std::string, int32_t> index_of_;
  TokenizerKind tokenizer_ = TokenizerKind::kWord;
};

}  // namespace limn
