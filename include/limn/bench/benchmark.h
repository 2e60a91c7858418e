// Times the code that `train` and `caption` run, through the same classes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "limn/train/model.h"

namespace limn {

/// In the order in which they run.
const std::vector<std::string>& benchmark_jobs();

struct BenchmarkOptions {
  std::vector<std::string> jobs;
  double seconds = 0;  ///< Of timed steps in each job.
  int beam_size = 0;
  bool by_op = false;
  std::optional<Peak> peak;  ///< Without it there are no floors.
  Path folder;               ///< For the feature cache.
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
};

/// Reports each job as it ends. `settings` gets the `micro_batch` that was used.
void run_benchmark(nn::Device& device, const Dataset& dataset, TrainSettings& settings,
                   const BenchmarkOptions& options, Progress& progress,
                   const std::function<void(const JobResult&)>& report);

}  // namespace limn
