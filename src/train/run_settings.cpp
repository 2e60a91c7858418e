#include "limn/train/run_settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/models/model_builder.h"
#include "limn/process/log.h"
#include "limn/train/run_checkpoint.h"
#include "limn/train/run_files.h"

namespace limn {
namespace {

FieldValues values_of(const RunRequest& request) {
  FieldValues values = request.given;
  values.insert(request.to_fit.begin(), request.to_fit.end());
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

std::shared_ptr<const Checkpoint> find_resumed_run(const RunRequest& request) {
  if (!request.resume) return nullptr;
  const OutputSettings output = settings_of(request).output;
  const Path last = RunPaths(output.checkpoint_path, output.id).last();
  if (!exists(last)) {
    log_info(fmt::format("there is no {} to resume, so this run starts afresh", last.string()));
    return nullptr;
  }
  auto checkpoint = std::make_shared<const Checkpoint>(last, log_message);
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

}  // namespace

std::vector<FieldGroup> RunSettings::groups() {
  return {{"Model",
           {{"start_from", &start_from,
             "Take the architecture and weights from this model, and train afresh"}}},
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

ChosenRun choose_run(const RunRequest& request) {
  ChosenRun run{request, find_resumed_run(request)};
  run.values =
      run.resumed ? resumed_values(run.resumed->settings(), request.given) : values_of(request);
  run.settings = settings_from(run.values, request.ranks);
  return run;
}

std::shared_ptr<const Checkpoint> find_first_model(const ChosenRun& run) {
  const std::string& start = run.settings.start_from;
  if (run.resumed || start.empty()) return run.resumed;
  auto checkpoint =
      std::make_shared<const Checkpoint>(find_checkpoint("start_from", start), log_message);
  require_same_architecture(run.request, *checkpoint);
  return checkpoint;
}

}  // namespace limn
