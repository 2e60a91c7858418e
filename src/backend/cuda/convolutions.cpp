#include "backend/cuda/convolutions.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/timing.h"
#include "cuda/kernels.h"
#include "limn/backend/backend.h"
#include "limn/core/error.h"

namespace limn::cuda {
namespace {

using Pass = ConvolutionProblem::Pass;

ConvolutionProblem backward_problem(const ops::Conv2dBackwardData& op) {
  return {Pass::kBackwardData, op.filter.type, op.grad_input.shape, op.filter.shape, op.stepping};
}

ConvolutionProblem backward_problem(const ops::Conv2dBackwardFilter& op) {
  return {Pass::kBackwardFilter, op.input.type, op.input.shape, op.grad_filter.shape, op.stepping};
}

/// No engine makes an fp32 gradient from bf16 data, so widening it, and adding it, is our job. The
/// engine's own result then takes this much of the workspace.
size_t interim_gradient_bytes(const ops::Conv2dBackwardFilter& op) {
  if (op.input.type == DType::kFloat32 && !op.add) return 0;
  return round_up(op.grad_filter.elements() * size_of(op.input.type), Backend::kAlignment);
}

size_t largest_workspace(const Convolutions::Plans& plans) {
  return std::ranges::max_element(plans, {}, &ConvolutionPlan::workspace_bytes)->workspace_bytes();
}

}  // namespace

Convolutions::Convolutions(Stream& stream, bool autotune) : stream_(stream), autotune_(autotune) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  handle_.reset(handle);
  check(cudnnSetStream(handle, stream.get()), "cudnnSetStream");
}

void Convolutions::run(const ops::Conv2d& op) {
  if (op.halve) throw Error("a GPU does not pool in its convolutions");
  const ConvolutionProblem problem = problem_of(op);
  execute(require_plans(problem),
          {op.input.data, op.filter.data, op.out.data, problem.bias ? op.bias.data : nullptr},
          stream_.scratch(workspace_bytes(op)));
  if ((op.bias || op.relu) && !problem.has_epilogue()) {
    run_epilogue(stream_, op.out, op.bias, op.relu);
  }
}

void Convolutions::run(const ops::Conv2dBackwardData& op) {
  execute(require_plans(backward_problem(op)),
          {op.grad_input.data, op.filter.data, op.grad_output.data},
          stream_.scratch(workspace_bytes(op)));
}

void Convolutions::run(const ops::Conv2dBackwardFilter& op) {
  std::byte* scratch = stream_.scratch(workspace_bytes(op));
  const size_t interim = interim_gradient_bytes(op);
  const Tensor gradient =
      interim > 0 ? Tensor{scratch, op.input.type, op.grad_filter.shape} : op.grad_filter;
  execute(require_plans(backward_problem(op)), {op.input.data, gradient.data, op.grad_output.data},
          scratch + interim);
  if (interim > 0) {
    cuda::run(stream_, ops::Copy{.in = gradient, .out = op.grad_filter, .add = op.add});
  }
}

size_t Convolutions::workspace_bytes(const ops::Conv2d& op) {
  return largest_workspace(require_plans(problem_of(op)));
}

size_t Convolutions::workspace_bytes(const ops::Conv2dBackwardData& op) {
  return largest_workspace(require_plans(backward_problem(op)));
}

size_t Convolutions::workspace_bytes(const ops::Conv2dBackwardFilter& op) {
  return interim_gradient_bytes(op) + largest_workspace(require_plans(backward_problem(op)));
}

Convolutions::Plans& Convolutions::find_plans(const ConvolutionProblem& problem) {
  if (const auto known = plans_.find(problem); known != plans_.end()) return known->second;
  Plans found = ConvolutionPlan::find(handle_.get(), problem, autotune_ ? kAutotuneCandidates : 1);
  return plans_[problem] = std::move(found);
}

std::string Convolutions::device_profile() const {
#if CUDNN_VERSION >= 90800
  if (cudnnGetVersion() >= 90800) {
    Descriptor profile(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    profile.set(CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, handle_.get()).finalize();
    constexpr auto kJson = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    std::vector<char> json(profile.read(kJson, CUDNN_TYPE_CHAR, 0, nullptr) + 1);
    profile.read(kJson, CUDNN_TYPE_CHAR, std::ssize(json) - 1, json.data());
    return json.data();
  }
#endif
  return "";
}

/// With the bias and the ReLU, if an engine takes them.
ConvolutionProblem Convolutions::problem_of(const ops::Conv2d& op) {
  const ConvolutionProblem plain{Pass::kForward, op.input.type, op.input.shape, op.filter.shape,
                                 op.stepping};
  ConvolutionProblem whole = plain;
  whole.bias = static_cast<bool>(op.bias);
  whole.relu = op.relu;
  return find_plans(whole).empty() ? plain : whole;
}

Convolutions::Plans& Convolutions::require_plans(const ConvolutionProblem& problem) {
  if (Plans& plans = find_plans(problem); !plans.empty()) return plans;
  throw Error(fmt::format(
      "cuDNN {} has no deterministic engine for it on this card; try {}another version of cuDNN 9 "
      "(CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows its reasons)",
      cudnnGetVersion(), problem.type == DType::kBFloat16 ? "--precision fp32 or " : ""));
}

/// A plan only overwrites its output, so the candidates can be timed on the real tensors.
void Convolutions::execute(Plans& plans, const ConvolutionData& data, void* workspace) {
  const auto run_plan = [&](size_t index) { plans[index].execute(handle_.get(), data, workspace); };
  if (plans.size() > 1) plans = {plans[fastest_of(stream_, plans.size(), run_plan)]};
  run_plan(0);
}

}  // namespace limn::cuda
