// Subwords from the SentencePiece library (Kudo and Richardson, 2018).
#pragma once

#include <memory>

#include "limn/text/tokenizer.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace limn {

/// Returns a line in NFC, with one space for each run of white space and none at its ends. Throws
/// on invalid UTF-8.
std::string plain_line(std::string_view text);

class SentencePieceTokenizer final : public Tokenizer {
 public:
  /// `model` is the contents of a SentencePiece model's file. Throws if it is not.
  SentencePieceTokenizer(std::string model, TokenizerKind kind);
  ~SentencePieceTokenizer() override;

  const std::string& model() const { return model_; }

  int32_t size() const override { return static_cast<int32_t>(pieces_.size()); }
  SpecialTokens special_tokens() const override { return special_; }
  const std::vector<std::string>& tokens() const override { return pieces_; }
  std::optional<int32_t> find(const std::string& token) const override;
  /// The text is one line, whichever bytes the ids spell.
  std::string decode(std::span<const int32_t> ids) const override;
  TokenizerKind kind() const override { return kind_; }
  bool is_subword() const override { return true; }
  /// Any thread may call it.
  std::vector<int32_t> encode(std::string_view text) const override;

 private:
  std::string model_;
  TokenizerKind kind_;
  std::unique_ptr<sentencepiece::SentencePieceProcessor> processor_;
  std::vector<std::string> pieces_;
  SpecialTokens special_;
};

/// Learns byte-pair encoding from plain lines, and returns the model's file. Without a
/// `vocab_size`, one is chosen for the amount of text. A character that the lines lack is spelt in
/// bytes, so no text is ever unknown.
std::string learn_sentence_pieces(std::span<const std::string_view> lines,
                                  std::optional<int64_t> vocab_size, TokenizerKind kind);

/// Cuts a line of more than `limit` pieces into its sentences, and a sentence that is still too
/// long between words. A shorter line is one part, and an empty one none.
std::vector<std::span<const int32_t>> split_long_line(std::span<const int32_t> ids,
                                                      const Tokenizer& tokenizer, size_t limit);

}  // namespace limn
