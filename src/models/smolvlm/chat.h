// SmolVLM's chat template, for one picture, one prompt and one answer.
#pragma once

#include <memory>

#include "limn/text/tokenizer.h"
#include "limn/weights/base_model.h"

namespace limn {

class ChatTokenizer final : public Tokenizer {
 public:
  /// Throws if the model has another template, or lacks one of this one's tokens.
  ChatTokenizer(std::shared_ptr<const BaseModel> base, int64_t rows_per_square, TokenizerKind kind);

  /// All that comes before the answer, with `kImageRow` for each of the encoder's rows.
  std::vector<int32_t> prompt(std::string_view text, int tiles = 0, int tile_columns = 0) const;

  int32_t size() const override { return static_cast<int32_t>(tokens().size()); }
  /// Every prompt ends in the same token, which serves as BOS.
  SpecialTokens special_tokens() const override { return {closing_.back(), closing_.front()}; }
  const std::vector<std::string>& tokens() const override { return bpe_.tokens(); }
  std::optional<int32_t> find(const std::string& token) const override;
  std::string decode(std::span<const int32_t> ids) const override;
  TokenizerKind kind() const override { return kind_; }
  bool is_subword() const override { return true; }
  std::vector<int32_t> encode(std::string_view caption) const override;

 private:
  int32_t special(const std::string& name) const;

  std::shared_ptr<const BaseModel> base_;
  const ByteLevelBpe& bpe_;
  int64_t rows_per_square_;
  TokenizerKind kind_;
  std::vector<int32_t> closing_;  ///< From the end of the user's turn to the start of the answer.
};

}  // namespace limn
