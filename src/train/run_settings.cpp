#include "limn/train/run_settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/models/model_builder.h"
#include "limn/models/open_model.h"
#include "limn/process/log.h"
#include "limn/train/run_checkpoint.h"
#include "limn/train/run_files.h"

namespace limn {
namespace {

FieldValues values_of(const RunRequest& request) {
  FieldValues values = request.given;
  values.insert(request.defaults.begin(), request.defaults.end());
  return values;
}

RunSettings settings_from(const FieldValues& values, int64_t ranks) {
  RunSettings settings{.step = {.ranks = ranks}};
  assign(settings.fields(), values);
  return settings;
}

void require_same_architecture(const RunRequest& request, const Checkpoint& saved) {
  const std::vector<std::string> conflicts = conflicts_with(saved, request.given);
  if (conflicts.empty()) return;
  throw UsageError(fmt::format(
      "{} cannot take {}: a saved model keeps its architecture. Give its own values, or train a "
      "new model under another ``id``{}",
      saved.path().string(), fmt::join(conflicts, ", "),
      settings_of(request).start_from.empty() ? "" : " and without ``start_from``"));
}

std::shared_ptr<const Checkpoint> find_resumed_run(const RunRequest& request, Progress& progress) {
  if (!request.resume) return nullptr;
  const OutputSettings output = settings_of(request).output;
  const Path last = RunPaths(output.checkpoint_path, output.id).last();
  if (!exists(last)) {
    log_info(fmt::format("there is no {} to resume, so this run starts afresh", last.string()));
    return nullptr;
  }
  std::string base = settings_of(request).base_model;
  if (base.empty() && is_fine_tuned_checkpoint(last))
    base = settings_from(Checkpoint(last).settings(), 1).base_model;
  std::shared_ptr<const Checkpoint> checkpoint = open_model({"resume", last, base}, progress);
  if (!read_run_state(*checkpoint)) {
    throw Error(fmt::format(
        "{} has weights but no training state; give ``start_from`` {} in place of ``resume``",
        last.string(), shell_quoted(last)));
  }
  require_same_architecture(request, *checkpoint);
  log_info(fmt::format("resuming {} at iteration {}", last.string(), checkpoint->iteration()));
  return checkpoint;
}

FieldValues resumed_values(const FieldValues& saved, const FieldValues& given) {
  FieldValues merged = saved;
  // `checkpoint_path` and `id` located the checkpoint, so the saved ones are out of date.
  // `debug_sync` is too slow to inherit.
  for (const char* name : {"checkpoint_path", "id", "debug_sync"}) merged.erase(name);
  for (const auto& [name, value] : given) {
    const auto before = saved.find(name);
    if (before == saved.end()) {
      log_info(fmt::format("{} is now {}", name, to_string(value)));
    } else if (before->second != value) {
      log_info(fmt::format("{} changes from {} to {}", name, to_string(before->second),
                           to_string(value)));
    }
    merged[name] = value;
  }
  return merged;
}

/// Names the files that a run makes for itself, which follow its checkpoints if those move.
void name_own_files(ChosenRun& run) {
  const RunSettings settings = settings_from(run.values, 1);
  const RunPaths paths(settings.output.checkpoint_path, settings.output.id);
  const FieldValues& given = run.request.given;
  if (given.contains("input_h5") || given.contains("input_json")) run.values.erase("captions");
  const bool prepares = run.values.contains("captions") && !settings.data.captions.empty();
  for (const char* file : {"input_h5", "input_json"}) {
    if (!prepares || !run.resumed) continue;
    const Path saved = to_string(run.values.at(file));
    run.values[file] = absolute(paths.data()).replace_filename(saved.filename()).string();
  }
  bool has_own_cache =
      (prepares || is_pretrained(settings.start_from)) && !settings.optimizer.fine_tunes_at(0);
  if (run.resumed) {
    const RunSettings saved = settings_from(run.resumed->settings(), 1);
    has_own_cache = saved.data.feature_cache ==
                    RunPaths(saved.output.checkpoint_path, saved.output.id).features();
  }
  if (has_own_cache && !given.contains("feature_cache"))
    run.values["feature_cache"] = paths.features().string();
}

}  // namespace

std::vector<FieldGroup> RunSettings::groups() {
  return {{"Model",
           {{"start_from", &start_from,
             "Take the architecture and weights from this model, and train afresh. It may be a "
             "checkpoint, a Hugging Face name, or the folder of a transformers model or a PEFT "
             "adapter"},
            {"base_model", &base_model,
             "Where the model that ``start_from`` was fine-tuned from is, if it has moved"}}},
          {"Data", data.fields()},
          {"Steps", step.fields()},
          {"Schedule", schedule.fields()},
          {"Optimisers", optimizer.fields()},
          {"Validation", validation.fields()},
          {"Output", output.fields()},
          {"Decoding, in validation and as the model's defaults", decoding.saved_fields()},
          {"Device", device.fields()}};
}

Fields RunSettings::fields() {
  Fields all;
  for (FieldGroup& group : groups()) std::ranges::move(group.fields, std::back_inserter(all));
  return all;
}

RunSettings settings_of(const RunRequest& request) {
  return settings_from(values_of(request), request.ranks);
}

ChosenRun choose_run(const RunRequest& request, Progress& progress) {
  ChosenRun run{request, find_resumed_run(request, progress)};
  run.values =
      run.resumed ? resumed_values(run.resumed->settings(), request.given) : values_of(request);
  name_own_files(run);
  run.settings = settings_from(run.values, request.ranks);
  return run;
}

std::shared_ptr<const Checkpoint> find_first_model(const ChosenRun& run, Progress& progress) {
  const std::string& start = run.settings.start_from;
  if (run.resumed || start.empty()) return run.resumed;
  std::shared_ptr<const Checkpoint> checkpoint =
      open_model({"start_from", start, run.settings.base_model}, progress);
  require_same_architecture(run.request, *checkpoint);
  return checkpoint;
}

}  // namespace limn
