#include "limn/train/run_checkpoint.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "limn/models/model_config.h"
#include "limn/nn/transfer.h"
#include "limn/process/log.h"
#include "run_json.h"

namespace limn {
namespace {

struct SavedTensor {
  const nn::Parameter* parameter;
  Tensor state;  ///< An optimiser's; absent for the weights themselves.
};
using SavedTensors = std::map<std::string, SavedTensor>;

SavedTensors state_tensors(const Optimizer& optimizer) {
  SavedTensors tensors;
  for (const auto& [kind, flat] : optimizer.state()) {
    for (const nn::Parameter* p : optimizer.group().parameters()) {
      if (p->trainable)
        tensors[fmt::format("optimizer.{}.{}", kind, p->name)] = {p, p->within(flat)};
    }
  }
  return tensors;
}

nlohmann::json metadata_of(const Model& model, const Provenance& provenance, int64_t iteration) {
  const TrainingImages::Text trained_on = provenance.trained_on.to_text();
  nlohmann::json metadata{{"settings", fields_to_json(provenance.settings)},
                          {"iter", iteration},
                          {"trained_on", trained_on.names},
                          {"trained_on_fingerprints", trained_on.fingerprints}};
  model.config().write(metadata);
  return metadata;
}

/// Saves the model's weights beside `tensors`.
void save(const Path& path, const Model& model, nlohmann::json metadata, SavedTensors tensors) {
  for (const nn::Parameter& parameter : model.parameters().all()) {
    if (!parameter.is_from_base) tensors[parameter.name] = {&parameter};
  }
  TensorShapes shapes;
  for (const auto& [name, saved] : tensors) shapes[name] = saved.parameter->file_shape;
  write_checkpoint(path, std::move(metadata), shapes,
                   [&](const std::string& name, const nn::ValueSink& sink) {
                     const SavedTensor& saved = tensors.at(name);
                     if (!saved.state) return saved.parameter->fetch(sink);
                     nn::fetch(model.device().backend(), *saved.parameter, saved.state, sink);
                   });
}

}  // namespace

void save_model(const Path& path, const Model& model, const Provenance& provenance,
                const RunState& state) {
  nlohmann::json metadata = metadata_of(model, provenance, state.iteration);
  if (state.best_score)
    metadata["best"] = {{"best_iter", state.best_iteration},
                        {"best_score", *state.best_score},
                        {"best_measure", state.best_measure}};
  save(path, model, std::move(metadata), {});
}

void save_run(const Path& path, const Model& model, const Provenance& provenance,
              const RunState& state, const std::list<Optimizer>& optimizers) {
  RunState run = state;
  run.optimizers.clear();
  SavedTensors tensors;
  for (const Optimizer& optimizer : optimizers) {
    run.optimizers[optimizer.group().name()] = optimizer.progress();
    tensors.merge(state_tensors(optimizer));
  }
  nlohmann::json metadata = metadata_of(model, provenance, state.iteration);
  metadata["run"] = run_to_json(run);
  save(path, model, std::move(metadata), std::move(tensors));
}

std::optional<RunState> read_run_state(const Checkpoint& checkpoint) {
  std::optional<RunState> state;
  checkpoint.read_metadata([&](const nlohmann::json& metadata) {
    if (metadata.contains("run")) state = run_from_json(metadata["run"]);
  });
  return state;
}

void load_optimizers(const Checkpoint& checkpoint, const RunState& state,
                     std::list<Optimizer>& optimizers) {
  for (Optimizer& optimizer : optimizers) {
    const auto saved = state.optimizers.find(optimizer.group().name());
    if (saved == state.optimizers.end()) continue;
    if (saved->second.name != optimizer.progress().name) {
      log_info(fmt::format("the {}'s optimiser starts afresh as {}", saved->first,
                           optimizer.progress().name));
      continue;
    }
    for (const auto& [name, tensor] : state_tensors(optimizer)) {
      // An average that is asked for only on resuming starts from the weights.
      if (name.starts_with("optimizer.average.") && !checkpoint.tensors().shapes().contains(name))
        continue;
      checkpoint.require(name, tensor.parameter->file_shape);
      nn::store(optimizer.group().device().backend(), *tensor.parameter, tensor.state,
                std::bind_front(&TensorFile::read, &checkpoint.tensors(), name));
    }
    optimizer.continue_from(saved->second.steps);
  }
}

}  // namespace limn
