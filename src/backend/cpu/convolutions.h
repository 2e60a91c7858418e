#pragma once

#include <string>

#include "cost.h"
#include "direct_convolutions.h"
#include "limn/backend/cpu.h"
#include "packed_weights.h"

namespace limn::cpu {

/// Gives each convolution to Winograd's kernels or to oneDNN's, by its shape.
class Convolutions {
 public:
  Convolutions(CpuConvolutions method, PackedWeights& weights, Scratch& scratch)
      : method_(method), weights_(weights), scratch_(scratch) {}

  void run(const ops::Conv2d& op);
  void run(const ops::Conv2dBackwardData& op);
  void run(const ops::Conv2dBackwardFilter& op);

  Cost cost(const ops::Conv2d& op) const;
  Cost cost(const ops::Conv2dBackwardData& op) const;
  Cost cost(const ops::Conv2dBackwardFilter& op) const;

  std::string kernel_name(const ops::Op& op);

 private:
  bool uses_winograd(const ConvolutionProblem& problem) const;

  CpuConvolutions method_;
  PackedWeights& weights_;
  Scratch& scratch_;
  DirectConvolutions direct_;
};

}  // namespace limn::cpu
