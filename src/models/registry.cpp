// Every model, encoder and decoder. To add one, declare its function here and put it in its list.
#include "limn/models/registry.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/models/decoder.h"
#include "limn/models/encoder.h"
#include "limn/models/model_config.h"

namespace limn {

ModelFamily captioner_family();
ModelFamily line_reader_family();
ModelFamily smolvlm_family();
ModelFamily translator_family();

const std::vector<ModelFamily>& model_families() {
  static const std::vector families{captioner_family(), smolvlm_family(), translator_family(),
                                    line_reader_family()};
  return families;
}

EncoderFamily resnet_family();
EncoderFamily siglip_family();
EncoderFamily vgg_family();
EncoderFamily vit_family();

const std::vector<EncoderFamily>& encoder_families() {
  static const std::vector families{resnet_family(), vgg_family(), vit_family(), siglip_family()};
  return families;
}

DecoderFamily lstm_family();
DecoderFamily up_down_family();
DecoderFamily transformer_family();

const std::vector<DecoderFamily>& decoder_families() {
  static const std::vector families{lstm_family(), up_down_family(), transformer_family()};
  return families;
}

std::shared_ptr<ModelConfig> default_config(const std::string& family) {
  const auto found = std::ranges::find(model_families(), family, &ModelFamily::name);
  if (found == model_families().end())
    throw Error(fmt::format("is a {} model, which this limn lacks; upgrade limn", family));
  std::shared_ptr<ModelConfig> config = found->make_config();
  config->family = family;
  config->task = found->task;
  return config;
}

AllModelFields::AllModelFields()
    : model_type_(model_families().front().name),
      fields_{{"model_type", &model_type_, "The family of models"}} {
  for (const ModelFamily& family : model_families()) {
    fields_.front().choices.push_back(family.name);
    for (const Field& field : configs_.emplace_back(family.make_config())->fields()) {
      if (std::ranges::count(fields_, field.name, &Field::name) == 0) fields_.push_back(field);
    }
  }
}

}  // namespace limn
