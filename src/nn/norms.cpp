#include "limn/nn/norms.h"

namespace limn::nn {
namespace {

/// The gradient of a bias; or, given what it multiplied, of a gain.
void sum_into(Tape& tape, Parameter& parameter, const Tensor& gradient,
              const Tensor& factors = {}) {
  if (!tape.trains(parameter)) return;
  tape.device().run(ops::ColumnSum{.in = gradient,
                                   .out = parameter.gradient,
                                   .add = parameter.add_to_gradient(),
                                   .factors = factors});
}

Parameter& add_statistic(const Scope& scope, const std::string& name, int64_t size, float value) {
  return scope.add_fp32(
      {.name = name, .file_shape = {size}, .initializer = constant(value), .trainable = false});
}

void record_sum(Tape& tape, const Value& sum, const ResidualStream& terms) {
  if (!tape.needs_backward({terms.x, terms.branch}, {terms.gain})) return;
  tape.record(sum, {terms.gain}, [&tape, terms](const Temporary& gradient) {
    if (terms.gain == nullptr) {
      tape.add_copy_of_gradient(terms.branch, gradient);
    } else {
      sum_into(tape, *terms.gain, gradient, terms.branch.tensor());
      const Temporary grad_branch = tape.device().activation(gradient.shape);
      tape.device().run(
          ops::ScaleColumns{.in = gradient, .gain = terms.gain->master, .out = grad_branch});
      tape.add_gradient(terms.branch, grad_branch);
    }
    tape.add_gradient(terms.x, gradient);
  });
}

}  // namespace

LayerNorm::LayerNorm(const Scope& scope, const std::string& name, int64_t width, float epsilon,
                     bool rms)
    : gain_(scope.add_fp32({name + "weight", {width}, constant(1)})),
      bias_(rms ? nullptr : &scope.add_fp32({name + "bias", {width}})),
      epsilon_(epsilon) {}

Value LayerNorm::operator()(Tape& tape, const Value& input) const {
  ResidualStream stream{input};
  return (*this)(tape, stream);
}

Value LayerNorm::operator()(Tape& tape, ResidualStream& stream) const {
  Device& device = tape.device();
  Value output(device.activation(stream.x.shape()));
  ops::LayerNorm op{.in = stream.x.tensor(),
                    .gain = gain_.master,
                    .bias = bias_ != nullptr ? bias_->master : Tensor(),
                    .out = output.tensor(),
                    .epsilon = epsilon_,
                    .rms = bias_ == nullptr};
  Value input = stream.x;
  if (stream.branch) {
    input = Value(device.activation(stream.x.shape()));
    op.branch = stream.branch.tensor();
    op.branch_gain = stream.gain != nullptr ? stream.gain->master : Tensor();
    op.sum = input.tensor();
    record_sum(tape, input, stream);
  }
  device.run(op);
  stream = {input};

  if (!tape.needs_backward({input}, {&gain_, bias_})) return output;
  tape.record(output, {&gain_, bias_}, [this, &tape, &device, input](const Temporary& gradient) {
    const Tape::Destination grad_input = tape.destination_for(input);
    const Temporary normalized =
        tape.trains(gain_) ? device.activation(input.shape()) : Temporary();
    device.run(ops::LayerNormBackward{.input = input.tensor(),
                                      .gain = gain_.master,
                                      .grad_output = gradient,
                                      .grad_input = grad_input.tensor,
                                      .normalized = normalized,
                                      .epsilon = epsilon_,
                                      .rms = bias_ == nullptr,
                                      .add = grad_input.add});
    sum_into(tape, gain_, gradient, normalized);
    if (bias_ != nullptr) sum_into(tape, *bias_, gradient);
  });
  return output;
}

FrozenBatchNorm::FrozenBatchNorm(const Scope& scope, const std::string& name, int64_t channels,
                                 float first_gain)
    : gain_(scope.add_fp32({name + "weight", {channels}, constant(first_gain)})),
      bias_(scope.add_fp32({name + "bias", {channels}})),
      mean_(add_statistic(scope, name + "running_mean", channels, 0)),
      variance_(add_statistic(scope, name + "running_var", channels, 1)) {}

ops::BatchNorm FrozenBatchNorm::statistics() const {
  return {mean_.master, variance_.master, gain_.master, 1e-5F};
}

Value FrozenBatchNorm::operator()(Tape& tape, const Value& input, Activation activation,
                                  const Value& residual) const {
  Device& device = tape.device();
  Value output(device.activation(input.shape()));
  const ops::ScaleColumns op{.in = input.tensor(),
                             .mean = mean_.master,
                             .variance = variance_.master,
                             .gain = gain_.master,
                             .bias = bias_.master,
                             .residual = residual ? Tensor(residual.tensor()) : Tensor(),
                             .out = output.tensor(),
                             .epsilon = statistics().epsilon,
                             .relu = activation == Activation::kRelu};
  device.run(op);

  if (!tape.needs_backward({input, residual}, {&gain_, &bias_})) return output;
  tape.record(output, {&gain_, &bias_},
              [this, &tape, &device, input, residual, op](const Temporary& gradient) {
                const Temporary grad_input = device.activation(input.shape());
                bool add = false;
                for (Parameter* parameter : {&gain_, &bias_}) {
                  if (tape.trains(*parameter)) add = parameter->add_to_gradient();
                }
                device.run(ops::BatchNormBackward{.input = op.in,
                                                  .output = op.relu ? op.out : Tensor(),
                                                  .gradient = gradient,
                                                  .grad_input = grad_input,
                                                  .norm = statistics(),
                                                  .grad_gain = gain_.gradient,
                                                  .grad_bias = bias_.gradient,
                                                  .add = add});
                tape.add_gradient(input, grad_input);
                tape.add_gradient(residual, gradient);
              });
  return output;
}

}  // namespace limn::nn
