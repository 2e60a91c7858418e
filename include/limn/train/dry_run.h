#pragma once

#include <functional>
#include <string>
#include <vector>

#include "limn/core/task_kind.h"
#include "limn/runtime/decode_options.h"
#include "limn/train/trainer.h"

namespace limn {

/// The kinds of work that a run will give its device.
struct Workload {
  TaskKind task = TaskKind::kCaption;
  StepSettings step;
  std::vector<OptimizerRule> rules;
  /// The first step that trains the encoder, or kNever if the run never gets there.
  int64_t fine_tunes_from = kNever;
  bool caches_features = false;
  bool is_self_critical = false;
  DecodeOptions decoding;
  std::vector<int64_t> val_target_counts;  ///< For each validation example.
};

struct DryRunStage {
  std::string name;  ///< "fine-tuning"
  const Trainer& trainer;
  bool finite;  ///< Whether its loss and its gradients were finite.
};

/// Does each kind of work once, on a synthetic batch of the largest shapes: computing features,
/// each kind of step, and validation. It changes the model's weights.
void dry_run(Model& model, const Workload& work,
             const std::function<void(const DryRunStage&)>& after_stage);

}  // namespace limn
