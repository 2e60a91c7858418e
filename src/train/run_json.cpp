#include "run_json.h"

#include <nlohmann/json.hpp>

#include "limn/weights/checkpoint.h"

namespace limn {
namespace {

using nlohmann::json;

template <class... Types>
json from_variant(const std::variant<Types...>& value) {
  return std::visit([](const auto& held) { return json(held); }, value);
}

json from_optional(const std::optional<double>& value) { return value ? json(*value) : json(); }

std::optional<double> to_optional(const json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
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

json from_predictions(const std::vector<Prediction>& predictions) {
  json list = json::array();
  for (const Prediction& prediction : predictions)
    list.push_back(
        {{"image_id", from_variant(prediction.image_id)}, {"caption", prediction.caption}});
  return list;
}

std::vector<Prediction> to_predictions(const json& list) {
  std::vector<Prediction> predictions;
  for (const json& entry : list) {
    const json& id = entry.at("image_id");
    predictions.push_back(
        {id.is_string() ? ImageId(id.get<std::string>()) : ImageId(id.get<int64_t>()),
         entry.at("caption")});
  }
  return predictions;
}

/// What the report and a resumable checkpoint have in common.
json from_histories(const RunState& state) {
  return {{"iter", state.iteration},
          {"loss_history", from_history(state.loss_history)},
          {"reward_history", from_history(state.reward_history)},
          {"val_loss_history", from_history(state.val_loss_history)},
          {"val_lang_stats_history", from_history(state.val_metrics_history)},
          {"val_predictions", from_predictions(state.val_predictions)},
          {"val_predictions_before", from_predictions(state.first_predictions)}};
}

}  // namespace

json run_to_json(const RunState& state) {
  json run = from_histories(state);
  run.update({{"images_seen", state.images_seen},
              {"first_loss", from_optional(state.first_loss)},
              {"best_score", from_optional(state.best_score)},
              {"best_iter", state.best_iteration},
              {"best_measure", state.best_measure},
              {"best_predictions", from_predictions(state.best_predictions)},
              {"optimizers", json::object()}});
  if (state.self_critical_from) run["self_critical_from"] = *state.self_critical_from;
  if (state.loss_scale)
    run["loss_scale"] = {{"scale", state.loss_scale->scale},
                         {"good_steps", state.loss_scale->good_steps}};
  for (const auto& [group, optimizer] : state.optimizers) {
    run["optimizers"][group] = {{"name", optimizer.name}, {"steps", optimizer.steps}};
  }
  return run;
}

RunState run_from_json(const json& run) {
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
  if (const auto saved = run.find("loss_scale"); saved != run.end())
    state.loss_scale = {saved->at("scale"), saved->at("good_steps")};
  for (const auto& item : run.at("optimizers").items()) {
    state.optimizers[item.key()] = {item.value().at("name"), item.value().at("steps")};
  }
  state.val_predictions = to_predictions(run.at("val_predictions"));
  state.best_predictions = to_predictions(run.value("best_predictions", json::array()));
  state.first_predictions = to_predictions(run.value("val_predictions_before", json::array()));
  return state;
}

std::string report_text(const FieldValues& settings, const RunState& state,
                        const ScoreBasis& basis) {
  json report = from_histories(state);
  report["val_basis"] = {{"split", basis.split},
                         {terms_of(basis.task).examples, basis.count},
                         {"decoding", basis.decoding},
                         {"tokenizer", to_string(basis.tokenizer)}};
  report["opt"] = fields_to_json(settings);
  return dump_json(report) + "\n";
}

}  // namespace limn
