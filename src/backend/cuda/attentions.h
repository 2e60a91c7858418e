#pragma once

#include <map>
#include <optional>

#include "backend/cuda/attention_graph.h"
#include "backend/cuda/stream.h"
#include "backend/cuda/warn_once.h"
#include "limn/backend/lru_cache.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

/// Runs attention on cuDNN's fused engines where it has one, and otherwise on our tiled kernels.
/// cuDNN compiles an engine when its shapes are first seen, which takes about a second.
class Attentions {
 public:
  struct Plan {
    Descriptor descriptor;
    std::vector<AttentionTensor> tensors;
    size_t workspace_bytes = 0;
  };

  /// `capability` is the card's, with 90 for 9.0.
  Attentions(Stream& stream, cudnnHandle_t handle, const GpuOptions& options, int capability,
             size_t workspace_limit);

  void run(const ops::Attention& op);
  void run(const ops::AttentionBackward& op);
  size_t workspace_bytes(const ops::Attention& op);
  size_t workspace_bytes(const ops::AttentionBackward& op);

  /// Null if cuDNN has no deterministic engine for it.
  const Plan* find_plan(const AttentionProblem& problem);

 private:
  using Addresses = std::map<AttentionTensor, const void*>;

  /// Nothing if the op is not of a kind that cuDNN runs.
  std::optional<AttentionProblem> problem_of(const ops::AttentionInputs& in,
                                             AttentionProblem::Pass pass) const;
  std::optional<AttentionProblem> problem_of(const ops::Attention& op) const;
  std::optional<AttentionProblem> problem_of(const ops::AttentionBackward& op) const;
  size_t scratch_bytes(const std::optional<AttentionProblem>& problem);
  std::optional<Plan> make_plan(const AttentionProblem& problem);
  /// Returns false if our kernels must run the op instead.
  bool try_execute(const std::optional<AttentionProblem>& problem, const ops::AttentionInputs& in,
                   Addresses addresses);

  Stream& stream_;
  cudnnHandle_t handle_;
  int capability_;
  size_t workspace_limit_;
  WarnOnce warn_;
  LruCache<AttentionProblem, std::optional<Plan>> plans_;
};

}  // namespace limn::cuda
