// cuDNN finds its fused attention in a graph of products and pointwise operations, by that graph's
// pattern. Its single attention operation has no backward pass, and no causal mask before 9.21.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "backend/cuda/cudnn_descriptor.h"

namespace limn::cuda {

/// The shapes and options of an attention, which are all that its plan depends on.
struct AttentionProblem {
  enum class Pass : uint8_t { kInference, kForward, kBackward };

  Pass pass = Pass::kInference;  ///< kForward also writes the statistics.
  DType type = DType::kBFloat16;
  int64_t groups = 0;
  int64_t query_length = 0;
  int64_t kv_length = 0;
  int64_t heads = 0;
  int64_t kv_heads = heads;
  int64_t head_size = 0;
  int64_t query_stride = heads * head_size;
  int64_t kv_stride = kv_heads * head_size;
  bool causal = false;
  bool padded = false;

  auto operator<=>(const AttentionProblem&) const = default;
};

/// The ids of the tensors that a plan is given.
enum class AttentionTensor : uint8_t {
  kQueries = 1,
  kKeys,
  kValues,
  kOutput,
  kStatistics,
  kQueryLengths,
  kKeyLengths,
  kGradOutput,
  kGradQueries,
  kGradKeys,
  kGradValues,
  kMeans,  ///< Scratch memory of the statistics' size.
  // These are single floats on the host.
  kScale,
  kOne,
  kPaddingScore,
  kFutureScore
};

struct AttentionGraph {
  std::vector<Descriptor> operations;
  std::vector<AttentionTensor> tensors;  ///< Those that it uses.
};

/// The backward graph has no accumulator for the queries' gradient. That is how cuDNN is asked for
/// its deterministic engine: the other one adds atomically, and carries no note that says so.
AttentionGraph describe_attention(const AttentionProblem& problem);

}  // namespace limn::cuda
