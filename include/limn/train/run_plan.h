// Everything about a run that is decided before its first step. Training sees it only as const.
#pragma once

#include "limn/data/training_images.h"
#include "limn/models/model_builder.h"
#include "limn/train/memory_plan.h"
#include "limn/train/run_settings.h"
#include "limn/train/task.h"

namespace limn {

struct RunPlan {
  RunSettings settings;
  ModelBuilder model;
  TrainingImages trained_on;                  ///< With those of any run that it starts from.
  std::shared_ptr<const Checkpoint> resumed;  ///< Null for a new run.
  MemoryPlan memory;                          ///< Set by `fit_to_memory`.

  /// Every setting of the run and of its model, as checkpoints and the report keep them.
  FieldValues values() const;
  std::vector<OptimizerRule> optimizer_rules() const;
  Workload workload(const Task& task) const;
  /// Takes the micro-batch that suits the model on this device.
  void fit_to(const nn::Device& device);
};

/// Throws if the settings do not go together, or the data is of no use to this run.
void require_trainable(const ChosenRun& run, const Task& task);

/// Fits the batch size, the warm-up and the validation interval to the data, and finds the model's
/// first weights. `first_model` is null for a new model.
RunPlan plan_run(const ChosenRun& run, const std::shared_ptr<const Checkpoint>& first_model,
                 const Task& task, Progress& progress);

/// Plans the memory, sets `micro_batch` if need be and logs that, and reserves the working memory.
/// Throws if nothing fits. Ranks on the CPU share their machine's memory equally.
RunPlan fit_to_memory(RunPlan plan, nn::Device& device, const Task& task,
                      const Cluster& cluster = Cluster::alone());

}  // namespace limn
