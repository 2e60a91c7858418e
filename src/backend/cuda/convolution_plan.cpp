#include "backend/cuda/convolution_plan.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

namespace limn::cuda {
namespace {

using Pass = ConvolutionProblem::Pass;

/// The tensors after kBias are virtual: they exist only inside a fused kernel.
enum TensorId : int64_t {
  kInput = 1,
  kFilter,
  kOutput,
  kResidual,
  kBias,
  kProduct,
  kSummed,
  kBiased
};

/// cuDNN wants the dimensions as N, C, H, W, and learns our order from the strides.
Descriptor describe_tensor(TensorId id, DType type, const Shape& nhwc) {
  const int64_t height = nhwc[1];
  const int64_t width = nhwc[2];
  const int64_t channels = nhwc[3];
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(type))
      .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, {nhwc[0], channels, height, width})
      .set_integers(CUDNN_ATTR_TENSOR_STRIDES,
                    {height * width * channels, 1, width * channels, channels})
      .set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kCudnnAlignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id > kBias)
      .finalize();
}

Descriptor describe_params(const ops::ConvParams& params) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set_integers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set_integers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {params.padding, params.padding})
      .set_integers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {params.padding, params.padding})
      .set_integers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {params.stride, params.stride})
      .set_integers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .finalize();
}

/// Each pass has its own names for the same six things.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute input, filter, output, params, alpha, beta;
};

constexpr std::array<PassNames, 3> kPassNames{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

Descriptor describe_convolution(const ConvolutionProblem& problem, const Descriptor& output) {
  const PassNames& names = kPassNames.at(static_cast<size_t>(problem.pass));
  return Descriptor(names.operation)
      .set_parts(names.input, {describe_tensor(kInput, problem.type, problem.input)})
      .set_parts(names.filter, {describe_tensor(kFilter, problem.type, problem.filter)})
      .set_parts(names.output, {output})
      .set_parts(names.params, {describe_params(problem.params)})
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// The result is not yet finalized, because an addition still needs its second operand.
Descriptor begin_pointwise(cudnnPointwiseMode_t mode, const Descriptor& in, const Descriptor& out) {
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {in})
      .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {out});
}

std::vector<Descriptor> describe_operations(const ConvolutionProblem& problem) {
  const Shape shape{
      problem.input[0], problem.params.output_size(problem.input[1], problem.filter[1]),
      problem.params.output_size(problem.input[2], problem.filter[2]), problem.filter[0]};
  const Descriptor output = describe_tensor(kOutput, problem.type, shape);
  const auto inner = [&](TensorId id) { return describe_tensor(id, DType::kFloat32, shape); };

  Descriptor latest = problem.has_epilogue() ? inner(kProduct) : output;
  std::vector<Descriptor> operations{describe_convolution(problem, latest)};
  if (problem.residual) {
    const Descriptor summed = problem.bias || problem.relu ? inner(kSummed) : output;
    operations.push_back(begin_pointwise(CUDNN_POINTWISE_ADD, latest, summed)
                             .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                        {describe_tensor(kResidual, problem.type, shape)})
                             .finalize());
    latest = summed;
  }
  if (problem.bias) {
    const Descriptor bias = describe_tensor(kBias, problem.type, {1, 1, 1, problem.filter[0]});
    const Descriptor biased = problem.relu ? inner(kBiased) : output;
    operations.push_back(begin_pointwise(CUDNN_POINTWISE_ADD, latest, biased)
                             .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {bias})
                             .finalize());
    latest = biased;
  }
  if (problem.relu) {
    operations.push_back(begin_pointwise(CUDNN_POINTWISE_RELU_FWD, latest, output).finalize());
  }
  return operations;
}

bool disqualifies(cudnnBackendNumericalNote_t note, DType type, bool autotune) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT:
      return true;
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      // Winograd loses a digit or two, but in fp32 it is often the fastest on a card without bf16.
      return type != DType::kFloat32 || !autotune;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return type == DType::kFloat32;  // Tensor cores would round fp32 to TF32.
    default:
      return false;
  }
}

}  // namespace

bool ConvolutionProblem::operator<(const ConvolutionProblem& other) const {
  const auto key = [](const ConvolutionProblem& p) {
    return std::tuple(p.pass, p.type, p.input[0], p.input[1], p.input[2], p.input[3], p.filter[0],
                      p.filter[1], p.filter[2], p.params.stride, p.params.padding, p.bias, p.relu,
                      p.residual);
  };
  return key(*this) < key(other);
}

ConvolutionPlan::ConvolutionPlan(Descriptor plan, bool uses_tensor_cores,
                                 size_t denied_workspace_bytes)
    : plan_(std::move(plan)),
      uses_tensor_cores_(uses_tensor_cores),
      workspace_bytes_(plan_.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)),
      denied_workspace_bytes_(denied_workspace_bytes) {}

std::vector<ConvolutionPlan> ConvolutionPlan::find(cudnnHandle_t handle,
                                                   const ConvolutionProblem& problem,
                                                   const EngineSearch& search) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operations(problem));
  if (!graph.try_finalize()) return {};

  std::vector<ConvolutionPlan> plans;
  size_t suitable = 0;
  size_t denied = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // A fused fallback engine is much slower than a good engine followed by a second kernel.
    if (mode == CUDNN_HEUR_MODE_FALLBACK && (problem.has_epilogue() || !plans.empty())) break;
    for (const Descriptor& configuration : configurations(graph, mode)) {
      const auto notes = numerical_notes(configuration.get());
      if (std::ranges::any_of(notes, [&](auto note) {
            return disqualifies(note, problem.type, search.autotune);
          })) {
        continue;
      }
      const std::optional<Descriptor> plan = try_plan(handle, configuration);
      if (!plan) continue;
      const ConvolutionPlan found(
          *plan, std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0, denied);
      if (found.workspace_bytes() > search.workspace_limit) {
        if (denied == 0) denied = found.workspace_bytes();
      } else if (++suitable > search.skipped) {
        plans.push_back(found);
      }
      if (plans.size() == search.count) return plans;
    }
  }
  return plans;
}

cudnnStatus_t ConvolutionPlan::execute(cudnnHandle_t handle, const ConvolutionData& data,
                                       void* workspace) const {
  PlanArguments arguments;
  arguments.add(kInput, data.input);
  arguments.add(kFilter, data.filter);
  arguments.add(kOutput, data.output);
  if (data.bias != nullptr) arguments.add(kBias, data.bias);
  if (data.residual != nullptr) arguments.add(kResidual, data.residual);
  return arguments.execute(handle, plan_, workspace);
}

}  // namespace limn::cuda
