#pragma once

#include <array>
#include <dnnl.hpp>
#include <string>
#include <vector>

#include "limn/backend/lru_cache.h"
#include "limn/backend/ops.h"

namespace limn::cpu {

/// The shapes of one pass of a convolution.
struct ConvolutionProblem {
  enum class Pass : uint8_t { kForward, kBackwardData, kBackwardFilter };

  Pass pass;
  Shape input;
  Shape filter;
  Shape output;  ///< Before any pooling.
  ops::ConvParams params;
  bool bias = false;
  bool relu = false;
};

ConvolutionProblem problem_of(const ops::Conv2d& op);
ConvolutionProblem problem_of(const ops::Conv2dBackwardData& op);
ConvolutionProblem problem_of(const ops::Conv2dBackwardFilter& op);

/// Convolutions on oneDNN's JIT kernels, without pooling. Activations stay NHWC; each call packs
/// the filter into the layout that the kernel wants, which costs about 1%.
class DirectConvolutions {
 public:
  /// Fine-tuning a ResNet has at most about 70 problems at each batch size.
  static constexpr size_t kCapacity = 512;

  /// The `capacity` most recently used plans are kept.
  explicit DirectConvolutions(size_t capacity = kCapacity) : capacity_(capacity) {}

  void run(const ops::Conv2d& op);
  void run(const ops::Conv2dBackwardData& op);
  void run(const ops::Conv2dBackwardFilter& op);

  std::string kernel_name(const ConvolutionProblem& problem) {
    return plan_for(problem).kernel_name;
  }
  size_t cached_plans() const { return plans_.size(); }

 private:
  struct Plan {
    dnnl::primitive primitive;
    dnnl::memory::desc packed_filter;
    std::string kernel_name;
  };

  const Plan& plan_for(const ConvolutionProblem& problem);
  Plan make_plan(const ConvolutionProblem& problem) const;
  dnnl::memory wrap(const Tensor& tensor) const;
  dnnl::memory packed_filter_space(const Plan& plan);
  dnnl::memory pack(const Tensor& filter, const Plan& plan);

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  size_t capacity_;
  LruCache<std::array<int64_t, 12>, Plan> plans_;
  dnnl::memory packing_space_;
};

}  // namespace limn::cpu
