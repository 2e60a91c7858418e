#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cuda/convolution_plan.h"
#include "backend/cuda/stream.h"
#include "backend/cuda/warn_once.h"
#include "limn/backend/lru_cache.h"

namespace limn::cuda {

/// The most workspace that an engine may have, on a card with this much memory.
size_t workspace_limit(size_t free_bytes, size_t total_bytes);

/// Runs convolutions on cuDNN, and plans each when its shapes are first seen. If an engine fails
/// its first run, the next one is tried.
class Convolutions {
 public:
  /// A problem has one plan. With `autotune` it has several, until its first run has timed them.
  using Plans = std::vector<ConvolutionPlan>;

  /// Fine-tuning a ResNet has about 70 problems at each batch size.
  static constexpr size_t kCapacity = 512;

  /// The plans of the `capacity` most recently used problems are kept.
  Convolutions(Stream& stream, const GpuOptions& options, size_t workspace_limit,
               size_t capacity = kCapacity);

  void run(const ops::Conv2d& op);
  void run(const ops::Conv2dBackwardData& op);
  void run(const ops::Conv2dBackwardFilter& op);

  size_t workspace_bytes(const ops::Conv2d& op);
  size_t workspace_bytes(const ops::Conv2dBackwardData& op);
  size_t workspace_bytes(const ops::Conv2dBackwardFilter& op);

  /// The result is empty if cuDNN has no suitable engine.
  const Plans& find_plans(const ConvolutionProblem& problem);
  /// cuDNN's JSON description of the card, from which it can plan on a machine without that card.
  /// It is empty before cuDNN 9.8.
  std::string device_profile() const;
  cudnnHandle_t handle() const { return handle_.get(); }
  size_t cached_problems() const { return choices_.size(); }

 private:
  struct Choice {
    EngineSearch search;
    Plans plans;
    bool has_run = false;
  };

  ConvolutionProblem problem_of(const ops::Conv2d& op);
  Choice& choice_for(const ConvolutionProblem& problem);
  const Plans& require_plans(const ConvolutionProblem& problem);
  bool try_execute(const ConvolutionProblem& problem, const ConvolutionData& data, void* workspace);
  bool run_first(const ConvolutionProblem& problem, const ConvolutionData& data, void* workspace);

  Stream& stream_;
  EngineSearch first_search_;
  size_t capacity_;
  WarnOnce warn_of_failure_;
  WarnOnce warn_of_limit_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  LruCache<ConvolutionProblem, Choice> choices_;
  /// Where timing or a failure has decided a problem's engine, the search that finds it again. This
  /// small record outlives the plan, so that planning again changes neither the rounding nor the
  /// workspace.
  std::map<ConvolutionProblem, EngineSearch> decided_;
};

}  // namespace limn::cuda
