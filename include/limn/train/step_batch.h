#pragma once

#include <vector>

#include "limn/models/model.h"
#include "limn/train/settings.h"

namespace limn {

/// One rank's share of a step, collated by the model into parts that each fit the device.
struct StepBatch {
  struct MicroBatch {
    Batch sources;
    Batch targets;
  };

  std::vector<Example> examples;
  std::vector<MicroBatch> micro_batches;
  /// Whether the targets are the model's own samples, which get no dropout and no label smoothing.
  bool is_sampled = false;
  /// A rank with no share takes one example that counts for nothing, so that it still takes part
  /// in every all-reduce.
  bool is_filler = false;
  /// The other ranks' target tokens, since the loss is a mean over the whole batch.
  int64_t tokens_elsewhere = 0;

  /// The targets' tokens, with EOS.
  int64_t token_count() const;
};

/// Numbers the examples within the whole batch, counting from `first_index`, and collates them.
StepBatch collate_step(const Model& model, std::vector<Example> examples, const StepSettings& step,
                       const Augmentation& augmentation = {}, int64_t first_index = 0);

/// Collates the targets again, after the examples' have been replaced with samples.
void collate_samples(const Model& model, const StepSettings& step, StepBatch& batch);

}  // namespace limn
