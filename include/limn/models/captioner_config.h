#pragma once

#include "limn/models/decoder_config.h"
#include "limn/models/encoder.h"
#include "limn/models/model_config.h"
#include "limn/models/preprocessing.h"

namespace limn {

class PretrainedEncoder;

/// An image encoder, a projection, and a decoder that learns its words from scratch.
class CaptionerConfig final : public ModelConfig {
 public:
  std::string cnn_model;
  std::string cnn_proto = "model/VGG_ILSVRC_16_layers_deploy.prototxt";
  double cnn_width = 1;
  double cnn_dropout = 0.5;
  Preprocessing preprocessing;
  DecoderConfig decoder;
  EncoderSpec encoder;  ///< It follows from `cnn_model`, or from a checkpoint's tensors.

  Fields fields() override;
  std::unique_ptr<Model> declare(nn::Device& device) const override;

  ModelOutline outline() const override;
  std::vector<std::string> unused_fields() const override;
  bool agrees_with(const Field& own, const FieldValue& asked) const override;

  void resolve(const DataSummary& data, Progress& progress) override;
  void adopt(const DataSummary& data) override;
  void require_fit(const DataSummary& data) const override;
  void initialize(nn::Parameters& parameters, uint64_t seed) const override;
  bool has_row_per_token(const std::string& parameter) const override;

  void read(const nlohmann::json& metadata, const Checkpoint& checkpoint) override;
  void write(nlohmann::json& metadata) const override;

 private:
  std::shared_ptr<const PretrainedEncoder> pretrained_;
};

}  // namespace limn
