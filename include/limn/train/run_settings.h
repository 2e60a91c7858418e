// From what a user asked for to a run's settings: the defaults, then a resumed checkpoint's
// values, then a recipe's, then the flags.
#pragma once

#include <memory>
#include <vector>

#include "limn/core/progress.h"
#include "limn/runtime/decode_options.h"
#include "limn/runtime/device.h"
#include "limn/train/settings.h"
#include "limn/weights/checkpoint.h"

namespace limn {

struct RunRequest {
  FieldValues given;  ///< The run's and the model's settings that were given.
  /// Values that yield to `given`, and that a resumed run ignores: those of a recipe that nobody
  /// named, and a named one's `batch_size` and `warmup_iters` if it lets them shrink to fit the
  /// data.
  FieldValues defaults;
  bool resume = false;
  int64_t ranks = 1;
};

/// Every setting of a run except the model's, which are in its config.
struct RunSettings {
  std::string start_from;
  std::string base_model;
  DataSettings data;
  StepSettings step;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  ValidationSettings validation;
  OutputSettings output;
  DecodeOptions decoding{.beam_size = 1};
  DeviceSettings device;

  /// In the sections of the help text.
  std::vector<FieldGroup> groups();
  Fields fields();
};

/// A request, joined with the run that it resumes.
struct ChosenRun {
  RunRequest request;
  std::shared_ptr<const Checkpoint> resumed;  ///< Null for a new run.
  FieldValues values;                         ///< Those that do not come from the defaults.
  RunSettings settings;
};

/// The settings that a request gives by itself, such as where the run's files are.
RunSettings settings_of(const RunRequest& request);

/// Finds the checkpoint to resume, if asked to, and logs each setting that changes. Throws if the
/// request asks for another architecture than that checkpoint has.
ChosenRun choose_run(const RunRequest& request, Progress& progress);

/// The checkpoint to resume, or else the one that `start_from` names, or else null.
std::shared_ptr<const Checkpoint> find_first_model(const ChosenRun& run, Progress& progress);

}  // namespace limn
