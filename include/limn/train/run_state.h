#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "limn/eval/prediction.h"
#include "limn/metrics/metrics.h"

namespace limn {

struct OptimizerProgress {
  std::string name;
  int64_t steps = 0;
};

/// In fp16 the loss is multiplied by a scale, so that small gradients do not round to zero.
struct LossScale {
  double scale = 1 << 14;
  int64_t good_steps = 0;  ///< Since the scale last changed.
};

/// All that a run must remember to go on, besides its settings and tensors. Histories are keyed by
/// the number of updates that the weights had had.
struct RunState {
  int64_t iteration = 0;
  int64_t images_seen = 0;  ///< The position in the training stream, whatever its examples are.
  std::optional<double> first_loss;
  std::optional<int64_t> self_critical_from;            ///< Unset until that stage has begun.
  std::map<std::string, OptimizerProgress> optimizers;  ///< By parameter group.
  std::optional<LossScale> loss_scale;

  /// Higher is better: the task's metric, or minus the validation loss.
  std::optional<double> best_score;
  int64_t best_iteration = 0;
  std::string best_measure;  ///< What the score is of. Scores of different measures do not compare.

  std::map<int64_t, double> loss_history;
  std::map<int64_t, double> reward_history;  ///< In place of the loss, in self-critical steps.
  std::map<int64_t, double> val_loss_history;
  std::map<int64_t, Metrics> val_metrics_history;
  std::vector<Prediction> val_predictions;
  std::vector<Prediction> best_predictions;   ///< Kept only beside `first_predictions`.
  std::vector<Prediction> first_predictions;  ///< Of a validation before the first step.
};

}  // namespace limn
