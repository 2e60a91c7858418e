#include "convolutions.h"

#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/threads.h"
#include "cpu/winograd/plan.h"
#include "limn/core/error.h"

namespace limn::cpu {
namespace {

/// oneDNN wants a copy of the filter in a layout of its own.
Cost direct_cost(const ConvolutionProblem& problem) {
  return {.operations = 2.0 * problem.output.elements() * problem.filter.with(0, 1).elements(),
          .scratch_floats = problem.filter.elements()};
}

/// With few channels, oneDNN 2.6 writes past its scratch memory in the filter gradient of a strided
/// 1 x 1 convolution. So it is given only the pixels that the stride does not skip.
bool skips_pixels(const ops::Conv2dBackwardFilter& op) {
  const Shape& filter = op.grad_filter.shape;
  return filter[1] == 1 && filter[2] == 1 && op.params.stride > 1 && op.params.padding == 0;
}

Shape dense_shape(const ops::Conv2dBackwardFilter& op) {
  return op.grad_output.shape.with(3, op.input.shape[3]);
}

void pick_pixels(const Tensor& input, int stride, const Tensor& dense) {
  const Shape& to = dense.shape;
  for_each_index(to[0] * to[1], dense.elements(), [&](int64_t line) {
    const int64_t y = line / to[1] * input.shape[1] + line % to[1] * stride;
    for (int64_t x = 0; x < to[2]; ++x) {
      std::copy_n(input.as<float>() + (y * input.shape[2] + x * stride) * to[3], to[3],
                  dense.as<float>() + (line * to[2] + x) * to[3]);
    }
  });
}

}  // namespace

/// The data's transforms grow with the channels and the products with their square, so Winograd
/// needs enough channels; and the filter's transform has to be shared by enough pixels.
bool Convolutions::uses_winograd(const ConvolutionProblem& problem) const {
  if (!winograd::applies(problem.filter, problem.params)) return false;
  if (method_ != CpuConvolutions::kFastest) return method_ != CpuConvolutions::kAlwaysDirect;
  const InstructionSet vectors = instruction_set();
  const Shape& output = problem.output;
  const int64_t least_channels = std::max(kRun, vectors.panel / 2);
  const bool wide = problem.pass == ConvolutionProblem::Pass::kBackwardFilter
                        ? output[3] >= 2 * least_channels
                        : std::min(output[3], problem.input[3]) >= least_channels;
  constexpr int64_t kLeastPixels = 192;
  return vectors.lanes > 1 && wide && std::min(output[1], output[2]) >= 4 &&
         output.with(3, 1).elements() >= kLeastPixels;
}

void Convolutions::run(const ops::Conv2d& op) {
  if (op.residual) {
    run(ops::Conv2d{op.input, op.filter, op.bias, op.out, op.params});
    return cpu::run(
        ops::ScaleColumns{.in = op.out, .residual = op.residual, .out = op.out, .relu = op.relu});
  }
  const ConvolutionProblem problem = problem_of(op);
  if (uses_winograd(problem)) {
    const winograd::Plan plan(op);
    float* scratch = scratch_.take(plan.scratch_floats + plan.filter_floats);
    const float* filter =
        weights_.get(op.filter, plan.tile, plan.filter_floats, scratch + plan.scratch_floats,
                     [&](float* to) { winograd::transform_filter(op, plan, to, scratch); });
    return winograd::run(op, plan, filter, scratch);
  }
  if (!op.fuse_max_pool) return direct_.run(op);
  ops::Conv2d whole = op;
  whole.fuse_max_pool = false;
  whole.out = {scratch_.take(problem.output.elements()), DType::kFloat32, problem.output};
  direct_.run(whole);
  cpu::run(ops::Pool2d{.input = whole.out, .out = op.out, .pooling = ops::kMaxPool2x2});
}

/// Filters that have a gradient change at every step, so there is no use in caching their
/// transforms.
void Convolutions::run(const ops::Conv2dBackwardData& op) {
  if (!uses_winograd(problem_of(op))) return direct_.run(op);
  const winograd::Plan plan(op);
  float* scratch = scratch_.take(plan.scratch_floats + plan.filter_floats);
  float* filter = scratch + plan.scratch_floats;
  winograd::transform_filter(op, plan, filter, scratch);
  winograd::run(op, plan, filter, scratch);
}

void Convolutions::run(const ops::Conv2dBackwardFilter& op) {
  if (skips_pixels(op)) {
    const Tensor dense{scratch_.take(dense_shape(op).elements()), DType::kFloat32, dense_shape(op)};
    pick_pixels(op.input, op.params.stride, dense);
    return direct_.run(
        ops::Conv2dBackwardFilter{dense, op.grad_output, op.grad_filter, {}, op.add});
  }
  if (!uses_winograd(problem_of(op))) return direct_.run(op);
  const winograd::GradientPlan plan(op);
  winograd::run(op, plan, scratch_.take(plan.scratch_floats));
}

Cost Convolutions::cost(const ops::Conv2d& op) const {
  const ConvolutionProblem problem = problem_of(op);
  if (uses_winograd(problem)) {
    const winograd::Plan plan(op);
    return {plan.operations(), plan.scratch_floats + plan.filter_floats, plan.filter_floats};
  }
  Cost cost = direct_cost(problem);
  if (op.fuse_max_pool) cost.scratch_floats += problem.output.elements();
  return cost;
}

Cost Convolutions::cost(const ops::Conv2dBackwardData& op) const {
  if (!uses_winograd(problem_of(op))) return direct_cost(problem_of(op));
  const winograd::Plan plan(op);
  return {plan.operations(), plan.scratch_floats + plan.filter_floats};
}

Cost Convolutions::cost(const ops::Conv2dBackwardFilter& op) const {
  if (uses_winograd(problem_of(op))) {
    const winograd::GradientPlan plan(op);
    return {plan.operations(), plan.scratch_floats};
  }
  Cost cost = direct_cost(problem_of(op));
  if (skips_pixels(op)) cost.scratch_floats += dense_shape(op).elements();
  return cost;
}

std::string Convolutions::kernel_name(const ops::Op& op) {
  return std::visit(
      [&](const auto& arguments) -> std::string {
        if constexpr (requires { problem_of(arguments); }) {
          const ConvolutionProblem problem = problem_of(arguments);
          return uses_winograd(problem) ? "winograd" : direct_.kernel_name(problem);
        }
        throw Error(ops::describe(op) + " is not a convolution");
      },
      op);
}

}  // namespace limn::cpu
