#include "limn/models/model_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/core/random.h"
#include "limn/text/word_tokenizer.h"
#include "limn/weights/checkpoint.h"

namespace limn {
namespace {

using nlohmann::json;

void read_field(const Field& field, const json& saved) {
  const FieldValue value = field_from_json(saved);
  if (field.accepts(value)) return field.set(value);
  if (!field.choices.empty()) {
    throw Error(fmt::format("has a {} {}, which this limn lacks; upgrade limn", to_string(value),
                            field.name));
  }
  throw Error(fmt::format("is damaged: its {} is {}, not from {} to {}", field.name,
                          to_string(value), field.lowest, field.highest));
}

}  // namespace

int ModelConfig::read_size(const json& object, const char* key, int highest) {
  int64_t size = 0;
  read_field({key, &size, "", 1, static_cast<double>(highest)}, object.at(key));
  return static_cast<int>(size);
}

std::vector<int32_t> ModelConfig::random_tokens(int64_t count) const {
  std::vector<int32_t> tokens(count);
  Random random(0, "dry run");
  for (int32_t& token : tokens) token = random.below(std::ssize(tokenizer->tokens()));
  return tokens;
}

Example ModelConfig::largest_example() const {
  return {.read_pixels = [](std::span<uint8_t>) {},
          .image_size = image_size,
          .targets = {{random_tokens(longest_target())}}};
}

TokenizerKind ModelConfig::read_tokenizer_kind(const json& metadata) {
  const std::string name = metadata.value("tokenizer", "word");
  if (const std::optional<TokenizerKind> kind = parse_tokenizer(name)) return *kind;
  throw Error(fmt::format("has the tokenizer '{}', which this limn lacks; upgrade limn", name));
}

Squares ModelConfig::cut_into_squares(const Image& image, bool /*with_tiles*/) const {
  return {resize(image, image_size, image_size)};
}

std::string ModelConfig::published_name(const std::string& parameter) const {
  return parameter.substr(parameter.find('.') + 1);
}

bool ModelConfig::agrees_with(const Field& own, const FieldValue& asked) const {
  // A size of 0 asks for the usual one, whatever that is.
  return asked == own.value() || asked == FieldValue(int64_t{0});
}

void ModelConfig::adopt(const DataSummary& data) {
  tokenizer = std::make_shared<WordTokenizer>(data.vocabulary);
  max_length = data.max_length;
  image_size = data.image_size;
}

bool ModelConfig::has_tokens_of(const DataSummary& data) const {
  return tokenizer->tokens() ==
         (data.tokenizer ? data.tokenizer->tokens() : data.vocabulary.words());
}

void ModelConfig::require_fit(const DataSummary& data) const {
  const int64_t positions = outline().positions;
  if (positions == 0 || data.max_length < positions) return;
  throw Error(fmt::format(
      "the captions of {} have up to {} words, which with START take {} positions, but the "
      "Transformer's table has {}; run prepro with ``max_length`` {}, or train a new model with a "
      "larger ``max_positions``",
      data.name, data.max_length, data.max_length + 1, positions, positions - 1));
}

void ModelConfig::initialize(nn::Parameters& parameters, uint64_t seed) const {
  nn::Scope(parameters, "").initialize(seed);
}

void ModelConfig::read(const json& metadata, const Checkpoint& /*checkpoint*/) {
  tokenizer = std::make_shared<WordTokenizer>(Vocabulary(
      metadata.at("vocab").get<std::vector<std::string>>(), read_tokenizer_kind(metadata)));
  max_length = read_size(metadata, "max_length", kMaxCaptionLength);
  image_size = read_size(metadata.at("preprocessing"), "image_size", kMaxImageSize);
  read_fields(metadata);
}

void ModelConfig::read_fields(const json& metadata) {
  for (const Field& field : fields()) {
    if (field.saved_in.empty()) continue;
    // A field that is newer than the file keeps its default, which must be the old behaviour.
    const json& section = metadata.at(field.saved_in);
    if (!section.contains(field.name)) continue;
    read_field(field, section[field.name]);
    in_checkpoint_.insert(field.name);
  }
}

void ModelConfig::write(json& metadata) const {
  metadata["vocab"] = tokenizer->tokens();
  write_fields(metadata);
}

void ModelConfig::write_fields(json& metadata) const {
  metadata["model_type"] = family;
  metadata["tokenizer"] = to_string(tokenizer->kind());
  metadata["max_length"] = max_length;
  if (image_size > 0) metadata["preprocessing"]["image_size"] = image_size;
  if (task != TaskKind::kCaption) metadata["task"] = terms_of(task).name;
  for (const Field& field : fields_to_read()) {
    if (!field.saved_in.empty() && uses(field.name))
      metadata[field.saved_in][field.name] = field_to_json(field.value());
  }
}

FieldValues ModelConfig::values() const {
  FieldValues all = values_of(fields_to_read());
  all["model_type"] = family;
  return all;
}

bool ModelConfig::is_fixed(const Field& field) const {
  return !field.saved_in.empty() && (uses(field.name) || in_checkpoint_.contains(field.name));
}

bool ModelConfig::uses(const std::string& field) const {
  return std::ranges::count(unused_fields(), field) == 0;
}

}  // namespace limn
