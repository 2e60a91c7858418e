#include "limn/models/decoder.h"

#include <algorithm>

#include "limn/core/error.h"
#include "limn/nn/loss.h"

namespace limn {
namespace {

nn::Initializer output_bias(const DecoderConfig& config, int64_t hidden_size) {
  if (config.output_bias.empty()) return nn::torch_uniform(hidden_size);
  return {.shift = [values = config.output_bias](int64_t i) { return values[i]; }};
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, int64_t hidden_size, const nn::Scope& scope)
    : classes_(config.classes),
      embedding_dropout_(static_cast<float>(config.embedding_dropout)),
      output_dropout_(static_cast<float>(config.drop_prob_lm)),
      embedding_(scope, "embedding.", config.classes, config.input_encoding_size),
      output_(scope, "output.",
              {.inputs = hidden_size,
               .outputs = config.classes,
               .bias = output_bias(config, hidden_size),
               .output_multiple = scope.device().info().tile}) {}

Temporary Decoder::loss(nn::Tape& tape, const Encoded& images, const DeviceBatch& targets,
                        float label_smoothing) const {
  const CaptionTensors captions = caption_tensors(targets);
  const nn::Value hidden = nn::dropout(tape, forward(tape, images, captions), output_dropout_,
                                       kAfterDecoder, captions.output_ids);
  return nn::linear_cross_entropy(
      tape, output_, hidden, {captions.targets, targets.loss_weights(), classes_, label_smoothing});
}

bool Decoder::has_row_per_token(const std::string& parameter) {
  return parameter.starts_with("decoder.embedding.") || parameter.starts_with("decoder.output.");
}

nn::Value Decoder::embed(nn::Tape& tape, const Tensor& tokens, const Tensor& row_ids) const {
  return nn::dropout(tape, embedding_(tape, tokens), embedding_dropout_, kAfterEmbedding, row_ids);
}

nn::Value Decoder::embed(nn::Tape& tape, const CaptionTensors& captions) const {
  return embed(tape, captions.words,
               captions.row_ids.slice(captions.step_rows[0], captions.words.elements()));
}

void RecurrentState::reorder(const Tensor& parents) {
  for (nn::Value& matrix : matrices_) matrix = reorder_rows(tape_.device(), matrix, parents);
}

std::vector<std::string> decoder_names() {
  std::vector<std::string> names(decoder_families().size());
  std::ranges::transform(decoder_families(), names.begin(), &DecoderFamily::name);
  return names;
}

const DecoderFamily& find_decoder(const std::string& name) {
  const auto found = std::ranges::find(decoder_families(), name, &DecoderFamily::name);
  if (found == decoder_families().end()) throw Error("there is no decoder called " + name);
  return *found;
}

}  // namespace limn
