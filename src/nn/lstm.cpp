// Over whole sequences, only the recurrent product is inside the time loop. The input product comes
// before it, and the weight gradients after it, each as one large product over all steps.
#include "limn/nn/lstm.h"

#include "limn/nn/layers.h"

namespace limn::nn {

namespace {

void pass_back(Tape& tape, const Tensor& grad_gates, const Parameter& weight, const Value& input) {
  if (!input.needs_gradient()) return;
  const Temporary grad_input = tape.device().activation(input.shape());
  tape.device().run(ops::Gemm{.a = grad_gates, .b = weight.value, .out = grad_input});
  tape.add_gradient(input, grad_input);
}

}  // namespace

/// What the forward pass leaves for the backward pass.
struct Lstm::Trace {
  std::vector<int64_t> step_rows;
  std::vector<int64_t> step_starts;
  Temporary input;
  Temporary gates;
  Temporary cells;
  Temporary hiddens;

  int64_t steps() const { return std::ssize(step_rows); }
  /// Step t's rows of a packed tensor.
  Tensor at(const Tensor& packed, int64_t t) const {
    return packed.slice(step_starts[t], step_rows[t]);
  }
  /// The rows of step t - 1 that go on to step t; absent at step 0.
  Tensor before(const Tensor& packed, int64_t t) const {
    return t == 0 ? Tensor() : packed.slice(step_starts[t - 1], step_rows[t]);
  }
};

Lstm::Lstm(const Scope& scope, const std::string& name, const Options& o)
    : units_(o.units),
      weight_ih_(scope.add(
          {name + "weight_ih" + o.suffix, {4 * o.units, o.inputs}, torch_uniform(o.inputs)})),
      weight_hh_(scope.add(
          {name + "weight_hh" + o.suffix, {4 * o.units, o.units}, torch_uniform(o.units)})),
      bias_ih_(
          scope.add_fp32({name + "bias_ih" + o.suffix, {4 * o.units}, torch_uniform(o.inputs)})),
      bias_hh_(
          scope.add_fp32({name + "bias_hh" + o.suffix, {4 * o.units}, torch_uniform(o.units)})) {
  bias_ih_.initializer.shift = [o](int64_t i) { return i / o.units == 1 ? o.forget_bias : 0; };
}

Value Lstm::operator()(Tape& tape, const Value& input,
                       const std::vector<int64_t>& step_rows) const {
  Device& device = tape.device();
  const Shape states{input.shape()[0], units_};
  Trace trace{.step_rows = step_rows,
              .step_starts = {0},
              .input = input.tensor(),
              .gates = input_gates(device, input.tensor()),
              .cells = device.temporary(DType::kFloat32, states),
              .hiddens = device.activation(states)};
  for (int64_t t = 0; t < trace.steps(); ++t) {
    advance(device, trace.at(trace.gates, t), trace.before(trace.hiddens, t),
            trace.before(trace.cells, t), trace.at(trace.hiddens, t), trace.at(trace.cells, t));
    trace.step_starts.push_back(trace.step_starts[t] + step_rows[t]);
  }
  Value output(trace.hiddens);

  if (!tape.needs_backward({input}, parameters())) return output;
  tape.record(
      output, parameters(), [this, &tape, &device, input, trace](const Temporary& gradient) {
        const Temporary grad_gates = gate_gradients(device, trace, gradient);
        if (tape.needs_backward({}, parameters()))
          parameter_gradients(tape, grad_gates, trace.input, earlier_hiddens(device, trace));
        pass_back(tape, grad_gates, weight_ih_, input);
      });
  return output;
}

Lstm::State Lstm::zero_state(Device& device, int64_t rows) const {
  return {Value(device.zeros(device.precision(), {rows, units_})),
          Value(device.zeros(DType::kFloat32, {rows, units_}))};
}

Lstm::State Lstm::step(Tape& tape, const Value& input, const State& previous) const {
  Device& device = tape.device();
  const Shape shape{input.shape()[0], units_};
  const Temporary gates = input_gates(device, input.tensor());
  State next{Value(device.activation(shape)), Value(device.temporary(DType::kFloat32, shape))};
  advance(device, gates, previous.hidden.tensor(), previous.cell.tensor(), next.hidden.tensor(),
          next.cell.tensor());

  if (!tape.needs_backward({input, previous.hidden, previous.cell}, parameters())) return next;
  // The hidden state's backward runs first, and turns the cell's gradient into the previous cell's.
  tape.record(next.cell, [&tape, cell = previous.cell](const Temporary& gradient) {
    tape.add_gradient(cell, gradient);
  });
  tape.record(
      next.hidden, parameters(),
      [this, &tape, &device, input, previous, gates, cell = next.cell](const Temporary& gradient) {
        const Temporary grad_gates = device.activation(gates.shape);
        device.run(ops::LstmCellBackward{.gates = gates,
                                         .previous_cell = previous.cell.tensor(),
                                         .cell = cell.tensor(),
                                         .grad_hidden = gradient,
                                         .grad_cell = tape.gradient_of(cell),
                                         .grad_gates = grad_gates});
        parameter_gradients(tape, grad_gates, input.tensor(), previous.hidden.tensor());
        pass_back(tape, grad_gates, weight_ih_, input);
        pass_back(tape, grad_gates, weight_hh_, previous.hidden);
      });
  return next;
}

/// Gates stay in fp32: in bf16, a saturated sigmoid's slope would round to zero.
Temporary Lstm::input_gates(Device& device, const Tensor& input) const {
  Temporary gates = device.temporary(DType::kFloat32, {input.shape[0], 4 * units_});
  device.run(ops::Gemm{.a = input,
                       .b = weight_ih_.value,
                       .bias = bias_ih_.master,
                       .out = gates,
                       .transpose_b = true});
  return gates;
}

void Lstm::advance(Device& device, const Tensor& gates, const Tensor& previous_hidden,
                   const Tensor& previous_cell, const Tensor& hidden, const Tensor& cell) const {
  if (previous_hidden) {
    device.run(ops::Gemm{.a = previous_hidden,
                         .b = weight_hh_.value,
                         .out = gates,
                         .transpose_b = true,
                         .add = true});
  }
  device.run(ops::LstmCell{.gates = gates,
                           .bias = bias_hh_.master,
                           .previous_cell = previous_cell,
                           .cell = cell,
                           .hidden = hidden});
}

/// Back through time. Each step adds its share to the step before it in `grad_hidden`.
Temporary Lstm::gate_gradients(Device& device, const Trace& trace,
                               const Tensor& grad_hidden) const {
  Temporary grad_gates = device.activation(trace.gates.shape);
  const Temporary grad_cell = device.zeros(DType::kFloat32, {trace.step_rows[0], units_});
  for (int64_t t = trace.steps() - 1; t >= 0; --t) {
    device.run(ops::LstmCellBackward{.gates = trace.at(trace.gates, t),
                                     .previous_cell = trace.before(trace.cells, t),
                                     .cell = trace.at(trace.cells, t),
                                     .grad_hidden = trace.at(grad_hidden, t),
                                     .grad_cell = grad_cell.slice(0, trace.step_rows[t]),
                                     .grad_gates = trace.at(grad_gates, t)});
    if (t == 0) break;
    device.run(ops::Gemm{.a = trace.at(grad_gates, t),
                         .b = weight_hh_.value,
                         .out = trace.before(grad_hidden, t),
                         .add = true});
  }
  return grad_gates;
}

/// The hidden state before each row after step 0. Unless sequences end along the way, those already
/// lie in that order.
Temporary Lstm::earlier_hiddens(Device& device, const Trace& trace) {
  const int64_t first = trace.step_rows[0];
  const Tensor in_place = trace.hiddens.slice(0, trace.hiddens.shape[0] - first);
  if (trace.step_rows.back() == first) return {in_place};
  Temporary copies = device.activation(in_place.shape);
  for (int64_t t = 1; t < trace.steps(); ++t) {
    device.run(ops::Copy{.in = trace.before(trace.hiddens, t),
                         .out = copies.slice(trace.step_starts[t] - first, trace.step_rows[t])});
  }
  return copies;
}

void Lstm::parameter_gradients(Tape& tape, const Tensor& grad_gates, const Tensor& input,
                               const Tensor& previous) const {
  Device& device = tape.device();
  const auto accumulate = [&](Parameter& weight, const Tensor& gates, const Tensor& inputs) {
    if (!tape.trains(weight)) return;
    device.run(ops::Gemm{.a = gates,
                         .b = inputs,
                         .out = weight.gradient,
                         .transpose_a = true,
                         .add = weight.add_to_gradient()});
  };
  accumulate(weight_ih_, grad_gates, input);
  accumulate(weight_hh_, grad_gates.slice(input.rows() - previous.rows(), previous.rows()),
             previous);

  // The two biases are added together, so the second one copies the first one's gradient.
  const Parameter* summed = nullptr;
  for (Parameter* bias : {&bias_ih_, &bias_hh_}) {
    if (!tape.trains(*bias)) continue;
    const bool add = bias->add_to_gradient();
    if (summed != nullptr)
      return device.run(ops::Copy{.in = summed->gradient, .out = bias->gradient});
    device.run(ops::ColumnSum{.in = grad_gates, .out = bias->gradient, .add = add});
    summed = bias;
  }
}

}  // namespace limn::nn
