#pragma once

#include <utility>

#include "limn/text/tokenizer.h"
#include "limn/text/vocabulary.h"

namespace limn {

/// NeuralTalk2's tokens: a prepared data set's words, and after them one id for both BOS and EOS.
class WordTokenizer final : public Tokenizer {
 public:
  explicit WordTokenizer(Vocabulary words) : words_(std::move(words)) {}

  int32_t size() const override { return words_.size() + 1; }
  SpecialTokens special_tokens() const override {
    return {words_.size(), words_.size(), words_.find(std::string(Vocabulary::kUnknown))};
  }
  const std::vector<std::string>& tokens() const override { return words_.words(); }
  std::optional<int32_t> find(const std::string& token) const override {
    return words_.find(token);
  }
  std::string decode(std::span<const int32_t> ids) const override { return words_.decode(ids); }
  TokenizerKind kind() const override { return words_.tokenizer(); }

 private:
  Vocabulary words_;
};

}  // namespace limn
