#pragma once

#include <functional>

#include "limn/cluster/cluster.h"
#include "limn/core/prefetcher.h"
#include "limn/train/step_batch.h"
#include "limn/train/task.h"

namespace limn {

/// Reads and collates this rank's share of each step, on threads of its own, ahead of its use.
class Loader {
 public:
  struct Range {
    int64_t position = 0;  ///< In the training stream, of the first step's first example.
    int64_t steps = 0;
  };

  /// `source` is given the step, counted from 0, and is called on the loader's threads.
  Loader(const Model& model, const Task& task, const StepSettings& step, Augmentation augmentation,
         const Range& range, const std::function<ImageSource(int64_t)>& source,
         const Cluster& cluster = Cluster::alone());

  StepBatch next() { return batches_.next(); }

 private:
  std::unique_ptr<Batching> batching_;
  Task::Reader read_;
  Prefetcher<StepBatch> batches_;
};

}  // namespace limn
