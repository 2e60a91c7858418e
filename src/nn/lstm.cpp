// Over whole sequences, only the recurrent product is inside the time loop. The input product comes
// before it, and the weight gradients after it, each as one large product over all steps.
#include "limn/nn/lstm.h"

#include <utility>

#include "limn/nn/linear.h"

namespace limn::nn {

PackedSteps::PackedSteps(std::span<const int64_t> step_rows)
    : rows_(step_rows.begin(), step_rows.end()) {
  for (const int64_t rows : rows_) starts_.push_back(starts_.back() + rows);
}

Temporary PackedSteps::all_before(Device& device, const Tensor& packed) const {
  if (count() == 1) return device.zeros(packed.type, {1, packed.columns()});
  // Unless sequences end along the way, the rows already lie in that order.
  const Tensor in_place = packed.slice(0, rows() - rows_[0]);
  if (rows_.back() == rows_[0]) return {in_place};
  Temporary copies = device.temporary(packed.type, in_place.shape);
  for (int64_t t = 1; t < count(); ++t) {
    device.run(ops::CopyColumns{.in = before(packed, t),
                                .out = copies.slice(starts_[t] - rows_[0], rows_[t]),
                                .count = packed.columns()});
  }
  return copies;
}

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
  const PackedSteps steps(step_rows);
  Value output(device.activation({steps.rows(), units_}));
  const Unrolled pass(*this, device, steps, start_gates(device, input.tensor()), output.tensor());
  for (int64_t t = 0; t < steps.count(); ++t) pass.step(t);

  if (!tape.needs_backward({input}, parameters())) return output;
  tape.record(output, parameters(),
              [this, &tape, input, pass, count = steps.count()](const Temporary& gradient) {
                const Unrolled::Backward back(pass, gradient);
                for (int64_t t = count - 1; t >= 0; --t) back.step(t);
                back.add_parameter_gradients(tape, {{input.tensor(), 0, back.grad_gates()}});
                pass_back(tape, back.grad_gates(), 0, input);
              });
  return output;
}

Lstm::State Lstm::zero_state(Device& device, int64_t rows) const {
  return {Value(device.zeros(device.precision(), {rows, units_})),
          Value(device.zeros(DType::kFloat32, {rows, units_}))};
}

Lstm::State Lstm::step(Device& device, const Value& input, const State& previous) const {
  const Shape shape{input.shape()[0], units_};
  const Temporary gates = start_gates(device, input.tensor());
  State next{Value(device.activation(shape)), Value(device.temporary(DType::kFloat32, shape))};
  advance(device, gates, previous.hidden.tensor(), previous.cell.tensor(), next.hidden.tensor(),
          next.cell.tensor());
  return next;
}

/// Gates stay in fp32: in bf16, a saturated sigmoid's slope would round to zero.
Temporary Lstm::start_gates(Device& device, const Tensor& part, int64_t first_column) const {
  Temporary gates = device.temporary(DType::kFloat32, {part.rows(), 4 * units_});
  start_gates(device, part, first_column, gates);
  return gates;
}

void Lstm::start_gates(Device& device, const Tensor& part, int64_t first_column,
                       const Tensor& gates) const {
  device.run(ops::Gemm{.a = part,
                       .b = weight_ih_.value.slice_columns(first_column, part.columns()),
                       .bias = bias_ih_.master,
                       .out = gates,
                       .transpose_b = true});
}

void Lstm::add_to_gates(Device& device, const Tensor& part, int64_t first_column,
                        const Tensor& gates) const {
  device.run(ops::Gemm{.a = part,
                       .b = weight_ih_.value.slice_columns(first_column, part.columns()),
                       .out = gates,
                       .transpose_b = true,
                       .add = true});
}

void Lstm::pass_back(Device& device, const Tensor& grad_gates, int64_t first_column,
                     const Tensor& grad_part, bool add) const {
  device.run(ops::Gemm{.a = grad_gates,
                       .b = weight_ih_.value.slice_columns(first_column, grad_part.columns()),
                       .out = grad_part,
                       .add = add});
}

void Lstm::pass_back(Tape& tape, const Tensor& grad_gates, int64_t first_column,
                     const Value& part) const {
  if (!part.needs_gradient()) return;
  const Tape::Destination sum = tape.destination_for(part);
  pass_back(tape.device(), grad_gates, first_column, sum.tensor, sum.add);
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

Lstm::Unrolled::Unrolled(const Lstm& layer, Device& device, PackedSteps steps, Temporary gates,
                         Temporary hiddens)
    : layer_(&layer),
      device_(&device),
      steps_(std::move(steps)),
      gates_(std::move(gates)),
      hiddens_(std::move(hiddens)),
      cells_(device.temporary(DType::kFloat32, hiddens_.shape)) {}

void Lstm::Unrolled::step(int64_t t) const {
  layer_->advance(*device_, steps_.at(gates_, t), steps_.before(hiddens_, t),
                  steps_.before(cells_, t), steps_.at(hiddens_, t), steps_.at(cells_, t));
}

Lstm::Unrolled::Backward::Backward(const Unrolled& pass, const Tensor& grad_hiddens)
    : pass_(pass),
      grad_hiddens_(grad_hiddens),
      grad_gates_(pass.device_->activation(pass.gates_.shape)),
      grad_cell_(
          pass.device_->zeros(DType::kFloat32, {pass.steps_.rows_at(0), pass.layer_->units_})) {}

Tensor Lstm::Unrolled::Backward::step(int64_t t) const {
  const PackedSteps& steps = pass_.steps_;
  const Tensor grad_gates = steps.at(grad_gates_, t);
  pass_.device_->run(ops::LstmCellBackward{.gates = steps.at(pass_.gates_, t),
                                           .previous_cell = steps.before(pass_.cells_, t),
                                           .cell = steps.at(pass_.cells_, t),
                                           .grad_hidden = steps.at(grad_hiddens_, t),
                                           .grad_cell = grad_cell_.slice(0, steps.rows_at(t)),
                                           .grad_gates = grad_gates});
  if (t > 0) {
    pass_.device_->run(ops::Gemm{.a = grad_gates,
                                 .b = pass_.layer_->weight_hh_.value,
                                 .out = steps.before(grad_hiddens_, t),
                                 .add = true});
  }
  return grad_gates;
}

void Lstm::Unrolled::Backward::add_parameter_gradients(Tape& tape,
                                                       std::initializer_list<Part> parts) const {
  Device& device = tape.device();
  const Lstm& layer = *pass_.layer_;
  const auto accumulate = [&](Parameter& weight, std::initializer_list<Part> inputs) {
    const bool add = weight.add_to_gradient();
    for (const auto& [rows, first_column, grad_gates] : inputs) {
      device.run(ops::Gemm{.a = grad_gates.slice(grad_gates.rows() - rows.rows(), rows.rows()),
                           .b = rows,
                           .out = weight.gradient.slice_columns(first_column, rows.columns()),
                           .transpose_a = true,
                           .add = add});
    }
  };
  if (tape.trains(layer.weight_ih_)) accumulate(layer.weight_ih_, parts);
  if (tape.trains(layer.weight_hh_))
    accumulate(layer.weight_hh_,
               {{pass_.steps_.all_before(device, pass_.hiddens_), 0, grad_gates_}});

  // The two biases are added together, so the second one copies the first one's gradient.
  const Parameter* summed = nullptr;
  for (Parameter* bias : {&layer.bias_ih_, &layer.bias_hh_}) {
    if (!tape.trains(*bias)) continue;
    const bool add = bias->add_to_gradient();
    if (summed != nullptr)
      return device.run(ops::Copy{.in = summed->gradient, .out = bias->gradient});
    device.run(ops::ColumnSum{.in = grad_gates_, .out = bias->gradient, .add = add});
    summed = bias;
  }
}

}  // namespace limn::nn
