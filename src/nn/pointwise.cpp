#include "limn/nn/pointwise.h"

namespace limn::nn {
namespace {

/// out = residual - in, or -in if there is no residual.
void negate(Device& device, const Tensor& in, const Tensor& out, const Tensor& residual = {}) {
  device.run(ops::ScaleColumns{.in = in, .residual = residual, .out = out, .scale = -1});
}

}  // namespace

Value activate(Tape& tape, const Value& input, ops::ActivationFunction function) {
  Value output(tape.device().activation(input.shape()));
  tape.device().run(
      ops::Activation{.in = input.tensor(), .out = output.tensor(), .function = function});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, input, function](const Temporary& gradient) {
    tape.device().run(ops::ActivationBackward{
        .input = input.tensor(), .gradient = gradient, .function = function});
    tape.add_gradient(input, gradient);
  });
  return output;
}

Value add(Tape& tape, const Value& a, const Value& b) {
  Value output(tape.device().activation(a.shape()));
  tape.device().run(
      ops::ScaleColumns{.in = a.tensor(), .residual = b.tensor(), .out = output.tensor()});

  if (!a.needs_gradient() && !b.needs_gradient()) return output;
  tape.record(output, [&tape, a, b](const Temporary& gradient) {
    tape.add_copy_of_gradient(a, gradient);
    tape.add_gradient(b, gradient);
  });
  return output;
}

Value subtract(Tape& tape, const Value& a, const Value& b) {
  Value output(tape.device().activation(a.shape()));
  negate(tape.device(), b.tensor(), output.tensor(), a.tensor());

  if (!a.needs_gradient() && !b.needs_gradient()) return output;
  tape.record(output, [&tape, a, b](const Temporary& gradient) {
    if (!b.needs_gradient()) return tape.add_gradient(a, gradient);
    tape.add_copy_of_gradient(a, gradient);
    negate(tape.device(), gradient, gradient);
    tape.add_gradient(b, gradient);
  });
  return output;
}

Value multiply(Tape& tape, const Value& a, const Value& b) {
  Device& device = tape.device();
  Value output(device.activation(a.shape()));
  device.run(ops::Multiply{.a = a.tensor(), .b = b.tensor(), .out = output.tensor()});

  if (!a.needs_gradient() && !b.needs_gradient()) return output;
  tape.record(output, [&tape, &device, a, b](const Temporary& gradient) {
    if (a.needs_gradient()) {
      const Temporary grad_a = device.activation(a.shape());
      device.run(ops::Multiply{.a = gradient, .b = b.tensor(), .out = grad_a});
      tape.add_gradient(a, grad_a);
    }
    if (b.needs_gradient()) {
      device.run(ops::Multiply{.a = gradient, .b = a.tensor(), .out = gradient});
      tape.add_gradient(b, gradient);
    }
  });
  return output;
}

Value swiglu(Tape& tape, const Value& input) {
  Device& device = tape.device();
  Value output(device.activation({input.shape()[0], input.shape()[1] / 2}));
  device.run(ops::SwiGlu{.in = input.tensor(), .out = output.tensor()});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input](const Temporary& gradient) {
    const Temporary grad_input = device.activation(input.shape());
    device.run(ops::SwiGluBackward{
        .input = input.tensor(), .grad_output = gradient, .grad_input = grad_input});
    tape.add_gradient(input, grad_input);
  });
  return output;
}

Value gelu(Tape& tape, const Value& input) {
  return activate(tape, input, ops::ActivationFunction::kGelu);
}

Value sigmoid(Tape& tape, const Value& input) {
  return activate(tape, input, ops::ActivationFunction::kSigmoid);
}

Value tanh(Tape& tape, const Value& input) {
  return activate(tape, input, ops::ActivationFunction::kTanh);
}

}  // namespace limn::nn
