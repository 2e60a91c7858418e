#include "limn/models/captioner_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "limn/core/error.h"
#include "limn/models/decoder.h"
#include "limn/models/pretrained_encoder.h"
#include "limn/weights/checkpoint.h"

namespace limn {
namespace {

using nlohmann::json;

constexpr std::string_view kEncoderPrefix = "encoder.";

/// The encoder that "random" or "random:resnet18" asks for. Nothing for pretrained weights.
std::optional<std::string> random_encoder_name(const std::string& cnn_model) {
  constexpr std::string_view kPrefix = "random:";
  if (cnn_model == "random") return "vgg16";
  if (!cnn_model.starts_with(kPrefix)) return std::nullopt;
  return cnn_model.substr(kPrefix.size());
}

/// Adding one to each count keeps the logarithms finite.
std::vector<float> log_frequencies(const std::vector<int64_t>& counts) {
  const double total =
      std::accumulate(counts.begin(), counts.end(), static_cast<double>(counts.size()));
  std::vector<float> logs(counts.size());
  std::ranges::transform(counts, logs.begin(), [&](int64_t count) {
    return std::log(static_cast<double>(count + 1) / total);
  });
  return logs;
}

/// The first megabyte has the tensors' names and shapes, and some of their values.
std::string start_of_weights(const std::string& local_model) {
  Progress silent;
  const Snapshot model(local_model, silent);
  return read_start(File(model.weights().front(), File::Mode::kRead), 1 << 20);
}

/// Whether `given` names the weights that a model began with. A requeued job may have them in
/// another folder, so the files are compared, as far as that needs no download.
bool names_own_encoder(const std::string& given, const std::string& own, const EncoderSpec& spec) {
  if (random_encoder_name(given) || random_encoder_name(own))
    return random_encoder_name(given) == random_encoder_name(own);
  if (given == own) return true;
  std::error_code absent;
  if (!std::filesystem::exists(given, absent)) return false;
  if (std::filesystem::exists(own, absent)) return start_of_weights(given) == start_of_weights(own);
  Progress silent;
  return open_cnn_model(given, silent)->spec().name == spec.name;
}

EncoderSpec read_encoder(const json& architecture, const TensorShapes& tensors) {
  TensorShapes own;
  for (const auto& [name, shape] : tensors) {
    if (name.starts_with(kEncoderPrefix)) own[name.substr(kEncoderPrefix.size())] = shape;
  }
  EncoderSpec spec;
  try {
    spec = recognize_encoder(own);
  } catch (const Error& error) {
    throw Error(fmt::format("has an encoder that cannot be used: {}", error.what()));
  }
  const std::map<std::string, double> options =
      architecture.value("encoder_config", json::object());
  for (const auto& [key, value] : options) {
    if (!spec.rules.options.contains(key))
      throw Error(fmt::format("has an encoder with {}, which this limn lacks; upgrade limn", key));
    spec.config[key] = value;
  }
  return spec;
}

}  // namespace

Fields CaptionerConfig::fields() {
  Fields all{
      Field{"cnn_model", &cnn_model,
            "The weights of a VGG, ResNet, ViT, DINOv2 or SigLIP: a file, a folder or a Hugging "
            "Face name; "
            "or "
            "random, a VGG-16, or such as random:resnet50 (default "
            "model/VGG_ILSVRC_16_layers.caffemodel if it exists, else timm/vgg16.tv_in1k)"}
          .fixed_in("settings"),
      {"cnn_proto", &cnn_proto, "Ignored: the weights' shapes define the CNN"},
      Field{"cnn_width", &cnn_width, "Scales the channels of a random CNN", 0.001, 4}.fixed_in(
          "settings"),
      Field{"crop_size", &preprocessing.crop_size, "The side of the CNN's input", 1, kLargestSize}
          .fixed_in("preprocessing"),
      Field{"crop_corner", &preprocessing.crop_corner,
            "Where the evaluation crop lies; NeuralTalk2's is up to a pixel off centre"}
          .one_of({"neuraltalk2", "center"})
          .fixed_in("preprocessing"),
      {"cnn_dropout", &cnn_dropout,
       "Dropout on the encoder's features and after VGG's fc6, frozen or not; or between a line "
       "reader's convolutions",
       0, kBelowOne}};
  std::ranges::move(decoder.fields(), std::back_inserter(all));
  return all;
}

ModelOutline CaptionerConfig::outline() const {
  return {.encoder = encoder.name,
          .decoder = decoder.name,
          .input = fmt::format("crops of {} pixels", preprocessing.crop_size),
          .positions = uses("max_positions") ? decoder.max_positions : 0};
}

std::vector<std::string> CaptionerConfig::unused_fields() const {
  std::vector<std::string> names = DecoderConfig::optional_fields();
  for (const std::string& own : find_decoder(decoder.name).own_fields) std::erase(names, own);
  return names;
}

bool CaptionerConfig::agrees_with(const Field& own, const FieldValue& asked) const {
  if (own.name != "cnn_model") return ModelConfig::agrees_with(own, asked);
  return names_own_encoder(std::get<std::string>(asked), cnn_model, encoder);
}

void CaptionerConfig::resolve(const DataSummary& data, Progress& progress) {
  if (cnn_model.empty()) cnn_model = default_cnn_model();
  const std::optional<std::string> random = random_encoder_name(cnn_model);
  if (!random && cnn_width != 1) {
    throw UsageError(
        "``cnn_width`` needs ``cnn_model`` random: pretrained weights have their own width");
  }
  find_decoder(decoder.name).resolve(decoder, data.max_length);
  // This check comes before the download, so that a mistake does not cost one.
  require_fit(data);
  if (random) {
    encoder = random_encoder(*random, cnn_width, static_cast<int>(preprocessing.crop_size));
    return;
  }
  pretrained_ = open_cnn_model(cnn_model, progress);
  encoder = pretrained_->spec();
  pretrained_->set_normalization(preprocessing);
}

void CaptionerConfig::adopt(const DataSummary& data) {
  ModelConfig::adopt(data);
  decoder.classes = tokenizer->size();
  if (decoder.frequency_bias) decoder.output_bias = log_frequencies(data.count_tokens());
}

void CaptionerConfig::require_fit(const DataSummary& data) const {
  if (preprocessing.crop_size > data.image_size) {
    throw Error(fmt::format(
        "the images in {0} have {1} pixels a side, too few for the model's crop of {2}; run prepro "
        "with an ``image_size`` of {2} or more, or train a new model with a smaller ``crop_size``",
        data.name, data.image_size, preprocessing.crop_size));
  }
  ModelConfig::require_fit(data);
}

void CaptionerConfig::initialize(nn::Parameters& parameters, uint64_t seed) const {
  if (!pretrained_) return ModelConfig::initialize(parameters, seed);
  pretrained_->load_into({parameters, std::string(kEncoderPrefix)});
  for (const char* prefix : {"projection.", "decoder."})
    nn::Scope(parameters, prefix).initialize(seed);
}

bool CaptionerConfig::has_row_per_token(const std::string& parameter) const {
  return Decoder::has_row_per_token(parameter);
}

void CaptionerConfig::read(const json& metadata, const Checkpoint& checkpoint) {
  ModelConfig::read(metadata, checkpoint);
  for (const Field& field : decoder.fields()) {
    // The first files had no num_layers.
    if (is_fixed(field) && field.name != "num_layers" &&
        !metadata["architecture"].contains(field.name))
      throw Error("is damaged: its architecture has no " + field.name);
  }
  encoder = read_encoder(metadata.at("architecture"), checkpoint.tensors().shapes());
  preprocessing.mean = metadata.at("preprocessing").at("mean");
  preprocessing.deviation = metadata.at("preprocessing").at("std");
  decoder.classes = tokenizer->size();
  try {
    find_decoder(decoder.name).resolve(decoder, max_length);
  } catch (const UsageError& error) {
    throw Error(fmt::format("is damaged: {}", error.what()));
  }
  if (preprocessing.crop_size > image_size)
    throw Error("is damaged: its crop_size is beyond its image_size");
  if (uses("max_positions") && max_length >= decoder.max_positions)
    throw Error("is damaged: its max_length is beyond its position table");
}

void CaptionerConfig::write(json& metadata) const {
  ModelConfig::write(metadata);
  metadata["preprocessing"].update(
      {{"mean", preprocessing.mean}, {"std", preprocessing.deviation}});
  json& architecture = metadata["architecture"];
  architecture["encoder"] = encoder.name;
  // The format has this key for every decoder.
  architecture["rnn_size"] = decoder.rnn_size;
  if (!encoder.config.empty()) architecture["encoder_config"] = encoder.config;
}

}  // namespace limn
