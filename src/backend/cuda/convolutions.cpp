#include "backend/cuda/convolutions.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <memory>
#include "backend/cuda/graph.h"
#include "backend/cuda/timing.h"
#include "cuda/kernels.h"
#include "limn/backend/backend.h"
#include "limn/core/error.h"
#include "limn/core/memory.h"

namespace limn::cuda {
namespace {

using Pass = ConvolutionProblem::Pass;

constexpr std::string_view kExecuting = "cudnnBackendExecute";

std::string describe(const ConvolutionProblem& problem) {
  return fmt::format("{}a convolution of {}{}",
                     problem.pass == Pass::kForward ? "" : "a gradient of ",
                     to_string(problem.type), to_string(problem.input));
}

ConvolutionProblem backward_problem(const ops::Conv2dBackwardData& op) {
  return {Pass::kBackwardData, op.filter.type, op.grad_input.shape, op.filter.shape, op.params};
}

ConvolutionProblem backward_problem(const ops::Conv2dBackwardFilter& op) {
  return {Pass::kBackwardFilter, op.input.type, op.input.shape, op.grad_filter.shape, op.params};
}

/// No engine makes an fp32 gradient from bf16 data, so a kernel of ours converts and accumulates
/// it. The engine's own result then takes this much of the workspace.
size_t interim_gradient_bytes(const ops::Conv2dBackwardFilter& op) {
  if (op.input.type == DType::kFloat32 && !op.add) return 0;
  return round_up(op.grad_filter.elements() * size_of(op.input.type), Backend::kAlignment);
}

size_t largest_workspace(const Convolutions::Plans& plans) {
  return std::ranges::max_element(plans, {}, &ConvolutionPlan::workspace_bytes)->workspace_bytes();
}

}  // namespace

size_t workspace_limit(size_t free_bytes, size_t total_bytes) {
  // The memory plan counts workspaces and splits a batch to fit, so this much is always allowed.
  constexpr size_t kLeast = size_t{1} << 30;
  // An exact resume needs the same engines. So while at least half of the card is free, the limit
  // does not depend on other processes.
  return std::max(kLeast, std::min(total_bytes / 4, free_bytes / 2));
}

Convolutions::Convolutions(Stream& stream, const GpuOptions& options, size_t workspace_limit,
                           size_t capacity)
    : stream_(stream),
      first_search_{.count = options.autotune ? kAutotuneCandidates : size_t{1},
                    .autotune = options.autotune,
                    .workspace_limit = workspace_limit},
      capacity_(capacity),
      warn_of_failure_(options),
      warn_of_limit_(options) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  handle_.reset(handle);
  check(cudnnSetStream(handle, stream.get()), "cudnnSetStream");
}

void Convolutions::run(const ops::Conv2d& op) {
  if (op.fuse_max_pool) throw Error("a GPU does not pool in its convolutions");
  const ConvolutionProblem problem = problem_of(op);
  const ConvolutionData data{op.input.data, op.filter.data, op.out.data,
                             problem.bias ? op.bias.data : nullptr,
                             problem.residual ? op.residual.data : nullptr};
  if (!try_execute(problem, data, stream_.scratch(workspace_bytes(op)))) return run(op);
  if (problem.has_epilogue()) return;
  if (op.residual) cuda::run(stream_, ops::Copy{.in = op.residual, .out = op.out, .add = true});
  if (op.bias || op.relu) run_epilogue(stream_, op.out, op.bias, op.relu);
}

void Convolutions::run(const ops::Conv2dBackwardData& op) {
  const ConvolutionData data{op.grad_input.data, op.filter.data, op.grad_output.data};
  if (!try_execute(backward_problem(op), data, stream_.scratch(workspace_bytes(op)))) run(op);
}

void Convolutions::run(const ops::Conv2dBackwardFilter& op) {
  std::byte* scratch = stream_.scratch(workspace_bytes(op));
  const size_t interim = interim_gradient_bytes(op);
  const Tensor gradient =
      interim > 0 ? Tensor{scratch, op.input.type, op.grad_filter.shape} : op.grad_filter;
  const ConvolutionData data{op.input.data, gradient.data, op.grad_output.data};
  if (!try_execute(backward_problem(op), data, scratch + interim)) return run(op);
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

const Convolutions::Plans& Convolutions::find_plans(const ConvolutionProblem& problem) {
  return choice_for(problem).plans;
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

/// The problem includes the residual, the bias and the ReLU if some engine can fuse them.
ConvolutionProblem Convolutions::problem_of(const ops::Conv2d& op) {
  const ConvolutionProblem plain{Pass::kForward, op.input.type, op.input.shape, op.filter.shape,
                                 op.params};
  ConvolutionProblem whole = plain;
  whole.bias = static_cast<bool>(op.bias);
  whole.relu = op.relu;
  whole.residual = static_cast<bool>(op.residual);
  return find_plans(whole).empty() ? plain : whole;
}

Convolutions::Choice& Convolutions::choice_for(const ConvolutionProblem& problem) {
  if (Choice* known = choices_.find(problem)) return *known;
  // A plan may own the code of a queued kernel, so eviction waits for the stream. Waiting is not
  // allowed during a capture, so the cache then grows until the next miss.
  if (choices_.size() >= capacity_ && stream_.capturing_graph() == nullptr) {
    stream_.wait();
    choices_.shrink_to(capacity_ - 1);
  }
  const auto decided = decided_.find(problem);
  const EngineSearch search = decided != decided_.end() ? decided->second : first_search_;
  return choices_.insert(problem, {search, ConvolutionPlan::find(handle_.get(), problem, search)});
}

const Convolutions::Plans& Convolutions::require_plans(const ConvolutionProblem& problem) {
  if (const Plans& plans = find_plans(problem); !plans.empty()) return plans;
  throw Error(fmt::format(
      "cuDNN {} has no deterministic engine for it on this card within {} of workspace; try fewer "
      "images at once, {}or another version of cuDNN 9 (CUDNN_LOGLEVEL_DBG=2 "
      "CUDNN_LOGDEST_DBG=stderr shows its reasons)",
      cudnnGetVersion(), describe_bytes(first_search_.workspace_limit),
      problem.type != DType::kFloat32 ? "``precision`` fp32, " : ""));
}

/// Returns false if the plans failed and were replaced, in which case the op must start again.
bool Convolutions::try_execute(const ConvolutionProblem& problem, const ConvolutionData& data,
                               void* workspace) {
  const Choice& choice = choice_for(problem);
  Graph* graph = stream_.capturing_graph();
  // A first run may wait for the stream, to time engines or diagnose a failure. A capture may not.
  if (!choice.has_run && graph == nullptr) return run_first(problem, data, workspace);
  // The graph may be replayed after the cache has evicted this plan.
  if (graph != nullptr) graph->keep_alive(std::make_shared<ConvolutionPlan>(choice.plans.front()));
  check(choice.plans.front().execute(handle_.get(), data, workspace), kExecuting);
  return true;
}

/// A plan only overwrites its output, so the candidates can be tried and timed on the real tensors.
bool Convolutions::run_first(const ConvolutionProblem& problem, const ConvolutionData& data,
                             void* workspace) {
  Choice& choice = choice_for(problem);
  std::vector<size_t> working;
  cudnnStatus_t failure = CUDNN_STATUS_SUCCESS;
  for (size_t index = 0; index < choice.plans.size(); ++index) {
    const cudnnStatus_t status = choice.plans[index].execute(handle_.get(), data, workspace);
    if (status == CUDNN_STATUS_SUCCESS) {
      working.push_back(index);
      continue;
    }
    if (lacks_resources(status) || stream_.has_faulted()) check(status, kExecuting);
    failure = status;
    warn_of_failure_(fmt::format("a cuDNN engine gave {} for {}, so limn tries the others",
                                 cudnnGetErrorString(status), describe(problem)));
  }
  if (working.empty()) {
    EngineSearch further = choice.search;
    further.skipped += choice.plans.size();
    Plans next = ConvolutionPlan::find(handle_.get(), problem, further);
    // A fused problem without plans falls back to a plain convolution and a second kernel.
    if (next.empty() && !problem.has_epilogue()) check(failure, "each of cuDNN's engines");
    choice = {further, std::move(next)};
    decided_[problem] = further;
    return false;
  }

  const auto run_plan = [&](size_t index) {
    check(choice.plans[working[index]].execute(handle_.get(), data, workspace), kExecuting);
  };
  const size_t best = working.size() > 1 ? fastest_of(stream_, working.size(), run_plan) : 0;
  const size_t denied = choice.plans[working.front()].denied_workspace_bytes();
  if (choice.plans.size() > 1) {
    run_plan(best);
    choice.plans = {choice.plans[working[best]]};
    choice.search.skipped += working[best];
    choice.search.count = 1;
    decided_[problem] = choice.search;
  }
  choice.has_run = true;
  if (denied > 0) {
    warn_of_limit_(fmt::format(
        "cuDNN's first choice for {} needs {} of workspace, and this card's memory allows {}, so "
        "a slower engine runs it; fewer images at once (``micro_batch`` or ``batch_size``) need "
        "less",
        describe(problem), describe_bytes(denied), describe_bytes(choice.search.workspace_limit)));
  }
  return true;
}

}  // namespace limn::cuda
