#include "limn/models/model_info.h"

#include <nlohmann/json.hpp>

#include "limn/models/model_builder.h"
#include "limn/models/registry.h"
#include "limn/weights/base_model.h"

namespace limn {
namespace {

using nlohmann::json;

/// Counts the values in the model's own files, which for an adapter are few.
int64_t count_weights(const Checkpoint& model) {
  int64_t count = 0;
  for (const auto& [name, shape] : model.tensors().shapes()) {
    if (!name.starts_with("optimizer.")) count += shape.elements();
  }
  if (count > 0 || !model.base) return count;
  for (const std::string& name : model.base->tensor_names())
    count += model.base->file_of(name)->shapes().at(name).elements();
  return count;
}

json training_data(const json& metadata) {
  constexpr size_t kDigitsOfAName = 12;
  const size_t images = metadata.value("trained_on", "").size() / kDigitsOfAName;
  const json& settings = metadata.at("settings");
  const auto setting = [&](const char* name) {
    return settings.value(name, "").empty() ? json() : settings[name];
  };
  return {{"images", images > 0 ? json(images) : json()},
          {"captions", setting("captions")},
          {"input_json", setting("input_json")},
          {"start_from", setting("start_from")}};
}

/// A measure reads "CIDEr on 30 images, " and a hash, and its score is kept with `sign_of` it.
json best_of(const json& run) {
  if (run.value("best_score", json()).is_null())
    return {{"best_iter", nullptr},
            {"best_metric", nullptr},
            {"best_score", nullptr},
            {"best_measure", nullptr}};
  const std::string measure = run.at("best_measure");
  const std::string metric = measure.substr(0, measure.find(' '));
  return {{"best_iter", run.value("best_iter", json())},
          {"best_metric", metric},
          {"best_score", sign_of(metric) * run["best_score"].get<double>()},
          {"best_measure", measure.substr(0, measure.find(','))}};
}

}  // namespace

json model_info(const Checkpoint& model) {
  json info{{"model", model.path().string()}, {"parameters", count_weights(model)}};
  // What a publisher's files and an export leave to limn is in the model's config.
  json implied = json::object();
  if (model.base && !is_fine_tuned_checkpoint(model.path())) {
    read_config(model)->write(implied);
    if (model.tensors().shapes().empty()) implied["architecture"] = json::object();
  }

  model.read_metadata([&](json metadata) {
    metadata.update(implied);
    for (const char* key : {"format_version", "architecture", "preprocessing", "base", "prompt",
                            "max_length", "iter", "settings"})
      info[key] = metadata.value(key, json());
    info["model_type"] = metadata.value("model_type", model_families().front().name);
    info["vocab_size"] = metadata.contains("vocab") ? json(metadata["vocab"].size())
                                                    : metadata.value("vocab_size", json());
    info["task"] = metadata.value("task", terms_of(TaskKind::kCaption).name);
    info["trained_on"] = training_data(metadata);
    info["resumable"] = metadata.contains("run");
    info.update(best_of(metadata.value("run", metadata.value("best", json::object()))));
  });
  return info;
}

}  // namespace limn
