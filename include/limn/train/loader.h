#pragma once

#include <functional>

#include "limn/cluster/cluster.h"
#include "limn/core/prefetcher.h"
#include "limn/data/training_stream.h"
#include "limn/train/step_batch.h"

namespace limn {

/// Reads and collates this rank's share of each step, on threads of its own, ahead of its use.
class Loader {
 public:
  struct Range {
    int64_t position = 0;  ///< In the training stream, of the first step's first image.
    int64_t steps = 0;
  };

  /// `source` is given the step, counted from 0, and is called on the loader's threads.
  Loader(const Model& model, const Dataset& dataset, const StepSettings& step,
         Augmentation augmentation, const Range& range,
         const std::function<ImageSource(int64_t)>& source,
         const Cluster& cluster = Cluster::alone());

  StepBatch next() { return batches_.next(); }

 private:
  TrainingStream stream_;
  Prefetcher<StepBatch> batches_;
};

}  // namespace limn
