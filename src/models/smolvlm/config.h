#pragma once

#include "chat.h"
#include "limn/models/model_config.h"
#include "published.h"

namespace limn {

class SmolVlmConfig final : public ModelConfig {
 public:
  static constexpr const char* kDecoderRoot = "model.text_model.";

  int64_t lora_rank = 16;
  double lora_alpha = 0;
  std::string prompt;  ///< As it was asked for. `own_prompt` is the one in force.

  PublishedSmolVlm published;
  nn::Adapters adapters;
  std::shared_ptr<const ChatTokenizer> chat;
  std::string own_prompt;

  Fields fields() override;
  std::unique_ptr<Model> declare(nn::Device& device) const override;

  ModelOutline outline() const override;
  Squares cut_into_squares(const Image& image, bool with_tiles) const override;
  int longest_target() const override { return longest_target_; }
  std::string published_name(const std::string& parameter) const override;
  std::map<std::string, GgufFile> as_gguf(const MergedWeights& weights) const override;
  bool agrees_with(const Field& own, const FieldValue& asked) const override {
    return asked == own.value();
  }
  bool is_fixed(const Field& field) const override {
    return is_fine_tuned_ && ModelConfig::is_fixed(field);
  }

  void resolve(const DataSummary& data, Progress& progress) override;
  void adopt(const DataSummary& data) override;
  void require_fit(const DataSummary& data) const override;

  void read(const nlohmann::json& metadata, const Checkpoint& checkpoint) override;
  void write(nlohmann::json& metadata) const override;

 private:
  void use_tokenizer(TokenizerKind kind);
  void adapt(std::set<std::string> layers);

  bool is_fine_tuned_ = false;  ///< Whether it has weights of its own beside the base's.
  bool has_trained_ = false;    ///< This also holds for an export whose weights were merged.
  int longest_target_ = 1;
};

}  // namespace limn
