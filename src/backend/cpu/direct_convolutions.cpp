#include "direct_convolutions.h"

#include "signal_guard.h"

namespace limn::cpu {
namespace {

using dnnl::memory;
using Pass = ConvolutionProblem::Pass;
constexpr auto kFloat = memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

/// oneDNN names dimensions channels-first, whatever their order in memory.
memory::desc describe(const Shape& shape, memory::format_tag order = memory::format_tag::nhwc) {
  if (shape.rank() == 1) return {{shape[0]}, kFloat, memory::format_tag::x};
  return {{shape[0], shape[3], shape[1], shape[2]}, kFloat, order};
}

dnnl::primitive_attr then_relu() {
  dnnl::post_ops steps;
#if DNNL_VERSION_MAJOR < 3
  steps.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
#else
  steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
#endif
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  return attributes;
}

/// oneDNN 3 folded each operation's descriptor into its primitive descriptor's constructor.
template <class Primitive, class... Operands>
Primitive::primitive_desc choose_backward(const dnnl::engine& engine,
                                          const dnnl::convolution_forward::primitive_desc& forward,
                                          const Operands&... operands) {
#if DNNL_VERSION_MAJOR < 3
  return {typename Primitive::desc(operands...), engine, forward};
#else
  return {engine, operands..., forward};
#endif
}

template <class... Operands>
dnnl::convolution_forward::primitive_desc choose_forward(const dnnl::engine& engine,
                                                         const dnnl::primitive_attr& attributes,
                                                         const Operands&... operands) {
#if DNNL_VERSION_MAJOR < 3
  return {dnnl::convolution_forward::desc(operands...), attributes, engine};
#else
  return {engine, operands..., attributes};
#endif
}

}  // namespace

ConvolutionProblem problem_of(const ops::Conv2d& op) {
  const Shape& in = op.input.shape;
  const Shape& filter = op.filter.shape;
  const Shape output{in[0], op.params.output_size(in[1], filter[1]),
                     op.params.output_size(in[2], filter[2]), filter[0]};
  return {Pass::kForward, in, filter, output, op.params, static_cast<bool>(op.bias), op.relu};
}

ConvolutionProblem problem_of(const ops::Conv2dBackwardData& op) {
  return {Pass::kBackwardData, op.grad_input.shape, op.filter.shape, op.grad_output.shape,
          op.params};
}

ConvolutionProblem problem_of(const ops::Conv2dBackwardFilter& op) {
  return {Pass::kBackwardFilter, op.input.shape, op.grad_filter.shape, op.grad_output.shape,
          op.params};
}

void DirectConvolutions::run(const ops::Conv2d& op) {
  const SignalGuard guard;
  const Plan& plan = plan_for(problem_of(op));
  std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, wrap(op.input)},
                                            {DNNL_ARG_WEIGHTS, pack(op.filter, plan)},
                                            {DNNL_ARG_DST, wrap(op.out)}};
  if (op.bias) arguments.emplace(DNNL_ARG_BIAS, wrap(op.bias));
  plan.primitive.execute(stream_, arguments);
  stream_.wait();
}

void DirectConvolutions::run(const ops::Conv2dBackwardData& op) {
  const SignalGuard guard;
  const Plan& plan = plan_for(problem_of(op));
  plan.primitive.execute(stream_, {{DNNL_ARG_DIFF_DST, wrap(op.grad_output)},
                                   {DNNL_ARG_WEIGHTS, pack(op.filter, plan)},
                                   {DNNL_ARG_DIFF_SRC, wrap(op.grad_input)}});
  stream_.wait();
}

void DirectConvolutions::run(const ops::Conv2dBackwardFilter& op) {
  const SignalGuard guard;
  const Plan& plan = plan_for(problem_of(op));
  memory packed = packed_filter_space(plan);
  plan.primitive.execute(stream_, {{DNNL_ARG_SRC, wrap(op.input)},
                                   {DNNL_ARG_DIFF_DST, wrap(op.grad_output)},
                                   {DNNL_ARG_DIFF_WEIGHTS, packed}});
  dnnl::primitive_attr attributes;
  if (op.add) {
    dnnl::post_ops steps;
    steps.append_sum();
    attributes.set_post_ops(steps);
  }
  memory gradient = wrap(op.grad_filter);
  dnnl::reorder(packed, gradient, attributes).execute(stream_, packed, gradient);
  stream_.wait();
}

const DirectConvolutions::Plan& DirectConvolutions::plan_for(const ConvolutionProblem& p) {
  const std::array<int64_t, 12> key{static_cast<int64_t>(p.pass),
                                    p.input[0],
                                    p.input[1],
                                    p.input[2],
                                    p.input[3],
                                    p.filter[0],
                                    p.filter[1],
                                    p.filter[2],
                                    p.params.stride,
                                    p.params.padding,
                                    p.bias,
                                    p.relu};
  if (const Plan* known = plans_.find(key)) return *known;
  plans_.shrink_to(capacity_ - 1);
  return plans_.insert(key, make_plan(p));
}

DirectConvolutions::Plan DirectConvolutions::make_plan(const ConvolutionProblem& p) const {
  const memory::desc input = describe(p.input);
  const memory::desc filter = describe(p.filter, memory::format_tag::any);
  const memory::desc bias = p.bias ? describe({p.filter[0]}) : memory::desc();
  const memory::desc output = describe(p.output);
  const memory::dims stride(2, p.params.stride);
  const memory::dims padding(2, p.params.padding);

  const auto forward = choose_forward(engine_, p.relu ? then_relu() : dnnl::primitive_attr(),
                                      dnnl::prop_kind::forward_training, kDirect, input, filter,
                                      bias, output, stride, padding, padding);
  if (p.pass == Pass::kForward) {
    return {dnnl::convolution_forward(forward), forward.weights_desc(), forward.impl_info_str()};
  }
  if (p.pass == Pass::kBackwardData) {
    const auto chosen = choose_backward<dnnl::convolution_backward_data>(
        engine_, forward, kDirect, input, filter, output, stride, padding, padding);
    return {dnnl::convolution_backward_data(chosen), chosen.weights_desc(), chosen.impl_info_str()};
  }
  const auto chosen = choose_backward<dnnl::convolution_backward_weights>(
      engine_, forward, kDirect, input, filter, output, stride, padding, padding);
  return {dnnl::convolution_backward_weights(chosen), chosen.diff_weights_desc(),
          chosen.impl_info_str()};
}

memory DirectConvolutions::wrap(const Tensor& tensor) const {
  return {describe(tensor.shape), engine_, tensor.data};
}

memory DirectConvolutions::packed_filter_space(const Plan& plan) {
  const size_t bytes = plan.packed_filter.get_size();
  if (!packing_space_ || packing_space_.get_desc().get_size() < bytes) {
    packing_space_ = memory(describe({ceil_div(bytes, sizeof(float))}), engine_);
  }
  return {plan.packed_filter, engine_, packing_space_.get_data_handle()};
}

memory DirectConvolutions::pack(const Tensor& filter, const Plan& plan) {
  memory plain = wrap(filter);
  memory packed = packed_filter_space(plan);
  dnnl::reorder(plain, packed).execute(stream_, plain, packed);
  return packed;
}

}  // namespace limn::cpu
