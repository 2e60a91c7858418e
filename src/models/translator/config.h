#pragma once

#include "limn/models/model_config.h"

namespace limn {

/// An encoder-decoder Transformer. Its fields have the names of the captioner's Transformer, so a
/// flag means the same for both.
class TranslatorConfig final : public ModelConfig {
 public:
  int64_t width = 512;
  int64_t decoder_layers = 0;
  int64_t encoder_layers = 0;
  int64_t heads = 8;
  int64_t feedforward_size = 0;
  std::string layer_norm = "pre";
  double embedding_dropout = 0;
  double branch_dropout = 0.1;

  bool normalizes_after() const { return layer_norm == "post"; }

  Fields fields() override;
  std::unique_ptr<Model> declare(nn::Device& device) const override;
  ModelOutline outline() const override;
  Example largest_example() const override;

  void resolve(const DataSummary& data, Progress& progress) override;
  void adopt(const DataSummary& data) override;
  bool has_row_per_token(const std::string& parameter) const override;

  void read(const nlohmann::json& metadata, const Checkpoint& checkpoint) override;
  void write(nlohmann::json& metadata) const override;

 private:
  void require_sound_sizes() const;

  int longest_sentence_ = 0;  ///< Of the data that it is being trained and validated on.
};

}  // namespace limn
