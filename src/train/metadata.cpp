#include "metadata.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 1;
/// Counts the sets of defaults that saved settings were filled in from.
constexpr int kDefaultsVersion = 2;

std::string dump(const json& value) {
  // A path among the settings need not be UTF-8.
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

template <class... Types>
json from_variant(const std::variant<Types...>& value) {
  return std::visit([](const auto& held) { return json(held); }, value);
}

json from_optional(const std::optional<double>& value) { return value ? json(*value) : json(); }

std::optional<double> to_optional(const json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
}

json from_settings(const SettingValues& settings) {
  json object = json::object();
  for (const auto& [name, value] : settings) object[name] = from_variant(value);
  return object;
}

SettingValues to_settings(const json& object) {
  SettingValues settings;
  for (const auto& item : object.items()) {
    const json& value = item.value();
    SettingValue& setting = settings[item.key()];
    if (value.is_string()) {
      setting = value.get<std::string>();
    } else if (value.is_number_integer()) {
      setting = value.get<int64_t>();
    } else {
      setting = value.get<double>();
    }
  }
  return settings;
}

template <class T>
json from_history(const std::map<int64_t, T>& history) {
  json object = json::object();
  for (const auto& [iteration, value] : history) object[std::to_string(iteration)] = value;
  return object;
}

template <class T>
std::map<int64_t, T> to_history(const json& object) {
  std::map<int64_t, T> history;
  for (const auto& item : object.items()) {
    history[json::parse(item.key()).get<int64_t>()] = item.value().template get<T>();
  }
  return history;
}

/// What the report and a resumable checkpoint have in common.
json from_histories(const RunState& state) {
  json predictions = json::array();
  for (const Prediction& prediction : state.val_predictions) {
    predictions.push_back(
        {{"image_id", from_variant(prediction.image_id)}, {"caption", prediction.caption}});
  }
  return {{"iter", state.iteration},
          {"loss_history", from_history(state.loss_history)},
          {"reward_history", from_history(state.reward_history)},
          {"val_loss_history", from_history(state.val_loss_history)},
          {"val_lang_stats_history", from_history(state.val_metrics_history)},
          {"val_predictions", predictions}};
}

json from_run(const RunState& state) {
  json run = from_histories(state);
  run.update({{"images_seen", state.images_seen},
              {"first_loss", from_optional(state.first_loss)},
              {"best_score", from_optional(state.best_score)},
              {"best_iter", state.best_iteration},
              {"best_measure", state.best_measure},
              {"optimizers", json::object()}});
  if (state.self_critical_from) run["self_critical_from"] = *state.self_critical_from;
  for (const auto& [group, optimizer] : state.optimizers) {
    run["optimizers"][group] = {{"name", optimizer.name}, {"steps", optimizer.steps}};
  }
  return run;
}

RunState to_run(const json& run) {
  RunState state{.iteration = run.at("iter"),
                 .images_seen = run.at("images_seen"),
                 .first_loss = to_optional(run.at("first_loss")),
                 .best_score = to_optional(run.at("best_score")),
                 .best_iteration = run.value("best_iter", run.at("iter")),
                 .best_measure = run.at("best_measure"),
                 .loss_history = to_history<double>(run.at("loss_history")),
                 .reward_history = to_history<double>(run.value("reward_history", json::object())),
                 .val_loss_history = to_history<double>(run.at("val_loss_history")),
                 .val_metrics_history = to_history<Metrics>(run.at("val_lang_stats_history"))};
  if (run.contains("self_critical_from")) state.self_critical_from = run.at("self_critical_from");
  for (const auto& item : run.at("optimizers").items()) {
    state.optimizers[item.key()] = {item.value().at("name"), item.value().at("steps")};
  }
  for (const json& entry : run.at("val_predictions")) {
    const json& id = entry.at("image_id");
    state.val_predictions.push_back(
        {id.is_string() ? ImageId(id.get<std::string>()) : ImageId(id.get<int64_t>()),
         entry.at("caption")});
  }
  return state;
}

int size_in(const json& object, const char* key, int limit) {
  const int64_t size = object.at(key);
  if (size < 1 || size > limit) {
    throw Error(fmt::format("is damaged: its {} is {}, not from 1 to {}", key, size, limit));
  }
  return static_cast<int>(size);
}

TokenizerKind to_tokenizer(const json& root) {
  const std::string name = root.value("tokenizer", "word");
  if (const std::optional<TokenizerKind> tokenizer = parse_tokenizer(name)) return *tokenizer;
  throw Error(fmt::format("has the tokenizer '{}', which this limn lacks; upgrade limn", name));
}

DecoderSpec to_decoder(const json& layers, const CheckpointHeader& header) {
  constexpr int kLargestLayer = 65536;
  DecoderSpec spec{
      .name = layers.at("decoder"),
      .input_encoding_size = size_in(layers, "input_encoding_size", kLargestLayer),
      .rnn_size = size_in(layers, "rnn_size", kLargestLayer),
      .classes = header.vocabulary.size() + 1,
      .layers = layers.contains("num_layers") ? size_in(layers, "num_layers", kMostLayers) : 1};
  if (spec.name == "attention" || spec.name == "transformer")
    spec.grid_size = size_in(layers, "grid_size", kLargestLayer);
  if (spec.name != "transformer") return spec;
  spec.heads = size_in(layers, "num_heads", kLargestLayer);
  spec.feedforward_size = size_in(layers, "feedforward_size", 4 * kLargestLayer);
  spec.positions = size_in(layers, "max_positions", kMaxCaptionLength + 1);
  if (spec.input_encoding_size % spec.heads != 0)
    throw Error("is damaged: its num_heads does not divide its width");
  if (header.max_length >= spec.positions)
    throw Error("is damaged: its max_length is beyond its position table");
  return spec;
}

json from_architecture(const Architecture& architecture) {
  const DecoderSpec& decoder = architecture.decoder;
  json layers{{"encoder", architecture.encoder.name},
              {"decoder", decoder.name},
              {"input_encoding_size", decoder.input_encoding_size},
              {"rnn_size", decoder.rnn_size},
              {"num_layers", decoder.layers}};
  if (!architecture.encoder.config.empty()) layers["encoder_config"] = architecture.encoder.config;
  if (decoder.grid_size > 0) layers["grid_size"] = decoder.grid_size;
  if (decoder.heads > 0) {
    layers.update({{"num_heads", decoder.heads},
                   {"feedforward_size", decoder.feedforward_size},
                   {"max_positions", decoder.positions}});
  }
  return layers;
}

CheckpointHeader to_header(const json& root) {
  CheckpointHeader header{
      .vocabulary =
          Vocabulary(root.at("vocab").get<std::vector<std::string>>(), to_tokenizer(root)),
      .max_length = size_in(root, "max_length", kMaxCaptionLength),
      .settings = to_settings(root.at("settings")),
      .iteration = root.at("iter"),
      .trained_on = TrainingImages::from_text(
          {root.value("trained_on", ""), root.value("trained_on_fingerprints", "")})};
  // The first defaults allowed UNK, so a 0 among them does not mean that anyone asked for it.
  if (root.value("defaults_version", 1) < 2) header.settings["no_unk"] = int64_t{1};
  const json& pixels = root.at("preprocessing");
  const json& layers = root.at("architecture");
  const int image_size = size_in(pixels, "image_size", kMaxImageSize);
  header.architecture = {.preprocessing = {.image_size = image_size,
                                           .crop_size = size_in(pixels, "crop_size", image_size),
                                           .mean = pixels.at("mean"),
                                           .deviation = pixels.at("std")},
                         .encoder = {.name = layers.at("encoder"),
                                     .config = layers.value("encoder_config", json::object())},
                         .decoder = to_decoder(layers, header)};
  if (root.contains("run")) header.run = to_run(root.at("run"));
  return header;
}

}  // namespace

std::string write_metadata(const CheckpointHeader& header,
                           const std::optional<std::string>& checksum) {
  const Architecture& architecture = header.architecture;
  const Preprocessing& pixels = architecture.preprocessing;
  const TrainingImages::Text trained_on = header.trained_on.to_text();
  json root{{"format_version", kFormatVersion},
            {"defaults_version", kDefaultsVersion},
            {"vocab", header.vocabulary.words()},
            {"tokenizer", to_string(header.vocabulary.tokenizer())},
            {"trained_on", trained_on.names},
            {"trained_on_fingerprints", trained_on.fingerprints},
            {"max_length", header.max_length},
            {"preprocessing",
             {{"image_size", pixels.image_size},
              {"crop_size", pixels.crop_size},
              {"mean", pixels.mean},
              {"std", pixels.deviation}}},
            {"architecture", from_architecture(architecture)},
            {"settings", from_settings(header.settings)},
            {"iter", header.iteration}};
  if (header.run) root["run"] = from_run(*header.run);
  if (checksum) root["checksum"] = *checksum;
  return dump(root);
}

ParsedMetadata parse_metadata(const std::string& text) {
  require_shallow_json(text, "is damaged: its description");
  try {
    json root = json::parse(text);
    if (const int64_t version = root.at("format_version"); version != kFormatVersion) {
      throw Error(fmt::format("has format version {}, and this limn reads version {}; upgrade limn",
                              version, kFormatVersion));
    }
    ParsedMetadata parsed{.header = to_header(root)};
    if (root.contains("checksum")) parsed.checksum = root.at("checksum");
    root.erase("checksum");
    parsed.checked_text = dump(root);
    return parsed;
  } catch (const json::exception& error) {
    throw Error(fmt::format("is damaged: its description cannot be read ({:.200})", error.what()));
  }
}

std::string write_report(const TrainSettings& settings, const RunState& state,
                         const ScoreBasis& basis) {
  json report = from_histories(state);
  report["val_basis"] = {{"split", basis.split},
                         {"images", basis.images},
                         {"decoding", basis.decoding},
                         {"tokenizer", to_string(basis.tokenizer)}};
  report["opt"] = from_settings(values_of(settings));
  return dump(report) + "\n";
}

}  // namespace limn
