// Times the code that `train` and `caption` run, through the same classes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "limn/train/run_plan.h"

namespace limn {

/// In the order in which they run.
const std::vector<std::string>& benchmark_jobs();

/// Replaces a well-known Hugging Face name in `cnn_model` by a random encoder of the same
/// architecture, which takes as long and needs no download.
void use_random_twin(FieldValues& values);

struct BenchmarkOptions {
  std::vector<std::string> jobs;
  double seconds = 0;  ///< Of timed steps in each job.
  int beam_size = 0;
  bool by_op = false;
  std::optional<Peak> peak;                      ///< Without it there are no floors.
  Path folder;                                   ///< For the feature cache.
  std::shared_ptr<const Checkpoint> start_from;  ///< Or null, for a new model.
};

struct OpTotal {
  std::string op;  ///< With its shapes.
  int64_t calls = 0;
  double seconds = 0;
  /// The least that its arithmetic, or its traffic beyond the cache, would take at the peak rates.
  double floor_seconds = 0;
};

/// Joins those of one name, and puts the costliest first.
std::vector<OpTotal> add_up(const std::vector<OpTotal>& parts);

struct JobResult {
  std::string name;
  int64_t steps = 0;
  double seconds = 0;
  std::vector<OpTotal> ops;             ///< Of one more step, the costliest first.
  std::optional<double> floor_seconds;  ///< Of that step.
  size_t bytes = 0;                     ///< Of the tensors that its ops read or wrote.
};

struct TimedModel {
  ModelOutline outline;
  ParameterCounts parameters;
  int64_t micro_batch = 0;  ///< As it was used.
  std::string precision;
};

/// Reports each job as it ends. Returns nothing if no job needed weights.
std::optional<TimedModel> run_benchmark(nn::Device& device, const Task& task, const ChosenRun& run,
                                        const BenchmarkOptions& options, Progress& progress,
                                        const std::function<void(const JobResult&)>& report);

}  // namespace limn
