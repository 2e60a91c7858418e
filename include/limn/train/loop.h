#pragma once

#include <optional>
#include <span>
#include <string>

#include "limn/cluster/cluster.h"
#include "limn/core/progress.h"
#include "limn/train/run_files.h"
#include "limn/train/run_plan.h"

namespace limn {

struct TrainingResult {
  int64_t iteration = 0;
  int64_t resumed_from = 0;
  std::optional<double> val_loss;  ///< Of the final weights.
  int64_t best_iteration = 0;
  /// The best model's CIDEr or BLEU with language_eval, and else its validation loss.
  std::optional<double> best_score;
  std::string best_metric;            ///< "CIDEr", "BLEU" or "loss"; empty without a score.
  std::optional<double> first_score;  ///< The same measure before the first step, if it was taken.
  // These count whole steps with their loading, and leave out the first two if there are more.
  double examples_per_second = 0;
  double tokens_per_second = 0;  ///< Of the targets, with EOS.
};

/// Observes the run's state as it changes, and must not throw. This base class does nothing.
class TrainingWatcher {
 public:
  virtual ~TrainingWatcher() = default;
  /// This is called once, after any earlier run's files have been moved aside.
  virtual void started(const RunState& /*state*/) {}
  virtual void stepped(const RunState& /*state*/) {}
  virtual void saved(const RunState& /*state*/) {}
};

struct TrainingJob {
  const RunPlan& plan;
  const Task& task;
  const ValidationSet& validation;
  Model& model;
  const Cluster& cluster;
  Collective* all_reduce;  ///< Null for one process.
  const RunPaths& paths;
  const RunFiles* files;  ///< Null unless this rank is the one that writes them.
  Progress& progress;
  TrainingWatcher& watcher;
};

/// Trains, validates and saves until the last iteration. A signal to any rank saves, and then
/// all throw Interrupted.
TrainingResult run_training(const TrainingJob& job);

}  // namespace limn
