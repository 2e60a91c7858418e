#pragma once

#include <cstdint>
#include <vector>

#include "backend/cuda/cudnn_descriptor.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

/// The shapes and options of a convolution, which are all that its plan depends on.
struct ConvolutionProblem {
  enum class Pass : uint8_t { kForward, kBackwardData, kBackwardFilter };

  Pass pass = Pass::kForward;
  DType type = DType::kFloat32;
  Shape input;
  Shape filter;
  ops::ConvParams params;
  bool bias = false;
  bool relu = false;
  bool residual = false;

  bool has_epilogue() const { return bias || relu || residual; }
  bool operator<(const ConvolutionProblem& other) const;
};

/// In a backward pass, two of the first three are gradients.
struct ConvolutionData {
  void* input = nullptr;
  void* filter = nullptr;
  void* output = nullptr;
  void* bias = nullptr;
  void* residual = nullptr;
};

struct EngineSearch {
  /// How many suitable engines to pass over, because they have failed to run or were slower.
  size_t skipped = 0;
  /// How many engines to return. Autotuning asks for several, to time them.
  size_t count = 1;
  /// Whether the engine is chosen by timing, which also admits Winograd engines in fp32.
  bool autotune = false;
  size_t workspace_limit = 0;
};

class ConvolutionPlan {
 public:
  /// Returns plans for the engines that are deterministic and keep the type's precision, in cuDNN's
  /// order of preference.
  static std::vector<ConvolutionPlan> find(cudnnHandle_t handle, const ConvolutionProblem& problem,
                                           const EngineSearch& search);

  bool uses_tensor_cores() const { return uses_tensor_cores_; }
  size_t workspace_bytes() const { return workspace_bytes_; }
  /// The workspace of a better engine that the limit ruled out, or 0.
  size_t denied_workspace_bytes() const { return denied_workspace_bytes_; }
  [[nodiscard]] cudnnStatus_t execute(cudnnHandle_t handle, const ConvolutionData& data,
                                      void* workspace) const;

 private:
  ConvolutionPlan(Descriptor plan, bool uses_tensor_cores, size_t denied_workspace_bytes);

  Descriptor plan_;
  bool uses_tensor_cores_;
  size_t workspace_bytes_;
  size_t denied_workspace_bytes_;
};

}  // namespace limn::cuda
