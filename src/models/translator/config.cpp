#include "config.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/models/registry.h"
#include "limn/text/sentence_piece.h"
#include "limn/weights/base64.h"

namespace limn {

ModelFamily translator_family() {
  return {.name = "translator",
          .make_config = []() -> std::shared_ptr<ModelConfig> {
            return std::make_shared<TranslatorConfig>();
          },
          .task = TaskKind::kTranslate};
}

Fields TranslatorConfig::fields() {
  const auto fixed = [](Field field) { return std::move(field).fixed_in("architecture"); };
  // The flags that the captioner has too take their help from it.
  return {
      fixed({"input_encoding_size", &width, "", 1, kLargestSize}),
      fixed({"num_layers", &decoder_layers, "", 0, 256}),
      fixed({"num_heads", &heads, "", 1, kLargestSize}),
      fixed({"feedforward_size", &feedforward_size, "", 0, 4 * kLargestSize}),
      {"embedding_dropout", &embedding_dropout, "", 0, kBelowOne},
      {"transformer_dropout", &branch_dropout, "", 0, kBelowOne},
      fixed({"encoder_layers", &encoder_layers,
             "The layers of a translator's encoder (default: ``num_layers``)", 0, 256}),
      fixed(Field{"layer_norm", &layer_norm,
                  "Whether a translator normalises before each branch, or after adding it"}
                .one_of({"pre", "post"})),
  };
}

ModelOutline TranslatorConfig::outline() const {
  const auto stack = [](int64_t layers) { return fmt::format("transformer of {} layers", layers); };
  return {.encoder = stack(encoder_layers),
          .decoder = stack(decoder_layers),
          .input = "subwords",
          .encoder_prefix = "",
          .projection_prefix = "",
          .beam_size = 5,
          .cpu_batch_size = 32,
          .gpu_batch_size = 128,
          .cpu_micro_batch = 1024};
}

Example TranslatorConfig::largest_example() const {
  const int64_t rows = padded_length(longest_sentence_ + 1);
  const std::vector<int32_t> tokens = random_tokens(rows - 1);
  return {.targets = {{tokens}}, .source_tokens = tokens, .cost = rows};
}

void TranslatorConfig::resolve(const DataSummary& /*data*/, Progress& /*progress*/) {
  if (decoder_layers == 0) decoder_layers = 3;
  if (encoder_layers == 0) encoder_layers = decoder_layers;
  if (feedforward_size == 0) feedforward_size = 4 * width;
  require_sound_sizes();
}

void TranslatorConfig::require_sound_sizes() const {
  if (width % heads == 0 && width % 2 == 0) return;
  throw UsageError(fmt::format(
      "``input_encoding_size`` {} must be even, and a multiple of ``num_heads`` {}", width, heads));
}

void TranslatorConfig::adopt(const DataSummary& data) {
  tokenizer = data.tokenizer;
  max_length = std::max(max_length, data.max_length);
  longest_sentence_ = std::max(data.max_length, data.longest_validated);
}

bool TranslatorConfig::has_row_per_token(const std::string& parameter) const {
  return parameter.starts_with("embedding.");
}

void TranslatorConfig::read(const nlohmann::json& metadata, const Checkpoint& /*checkpoint*/) {
  tokenizer = std::make_shared<SentencePieceTokenizer>(
      from_base64(metadata.at("sentencepiece").get<std::string>()), read_tokenizer_kind(metadata));
  max_length = longest_sentence_ = read_size(metadata, "max_length", kMaxCaptionLength);
  read_fields(metadata);
  if (std::min({encoder_layers, decoder_layers, feedforward_size}) == 0 || width % 2 != 0 ||
      width % heads != 0)
    throw Error("is damaged: its architecture's sizes do not go together");
}

void TranslatorConfig::write(nlohmann::json& metadata) const {
  write_fields(metadata);
  metadata["sentencepiece"] =
      to_base64(dynamic_cast<const SentencePieceTokenizer&>(*tokenizer).model());
  metadata["vocab_size"] = tokenizer->size();
}

}  // namespace limn
