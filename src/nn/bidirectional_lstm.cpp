#include <algorithm>

#include "limn/nn/lstm.h"

namespace limn::nn {

Lstm::Bidirectional::Bidirectional(const Scope& scope, const std::string& name, Options options) {
  directions_.emplace_back(scope, name, options);
  options.suffix += "_reverse";
  directions_.emplace_back(scope, name, options);
}

Value Lstm::Bidirectional::operator()(Tape& tape, const Value& input,
                                      const ops::Strip& strip) const {
  Device& device = tape.device();
  const int64_t units = directions_[0].units_;
  const Temporary cells = device.temporary(DType::kFloat32, {strip.frames(), 2 * units});
  Value output(device.activation(cells.shape));
  ops::BidirectionalLstm op{.strip = strip, .cells = cells, .hidden = output.tensor()};
  std::array<Temporary, 2> gates;
  std::vector<Parameter*> parameters;
  for (size_t i = 0; i < 2; ++i) {
    const Lstm& layer = directions_[i];
    gates[i] = layer.start_gates(device, input.tensor());
    op.directions[i] = {layer.weight_hh_.value, layer.bias_hh_.master, gates[i]};
    std::ranges::copy(layer.parameters(), std::back_inserter(parameters));
  }
  device.run(op);

  if (!tape.needs_backward({input}, parameters)) return output;
  tape.record(
      output, parameters,
      [this, &tape, &device, input, op, gates, cells, units](const Temporary& gradient) {
        const std::array grad_gates{device.activation(gates[0].shape),
                                    device.activation(gates[1].shape)};
        device.run(ops::BidirectionalLstmBackward{
            op.strip, op.directions, cells, gradient, {grad_gates[0], grad_gates[1]}});
        const auto add_product = [&](Parameter& weight, const Tensor& a, const Tensor& b) {
          if (!tape.trains(weight)) return;
          device.run(ops::Gemm{.a = a,
                               .b = b,
                               .out = weight.gradient,
                               .transpose_a = true,
                               .add = weight.add_to_gradient()});
        };
        for (int64_t i = 0; i < 2; ++i) {
          const Lstm& layer = directions_[i];
          add_product(layer.weight_ih_, grad_gates[i], input.tensor());
          // Both are zero in the gaps, so each frame can be paired with the one before it.
          const int64_t pairs = op.strip.frames() - 1;
          add_product(layer.weight_hh_, grad_gates[i].slice(1 - i, pairs),
                      op.hidden.slice(i, pairs).slice_columns(i * units, units));
          for (Parameter* bias : {&layer.bias_ih_, &layer.bias_hh_}) {
            if (!tape.trains(*bias)) continue;
            device.run(ops::ColumnSum{grad_gates[i], bias->gradient, bias->add_to_gradient()});
          }
          layer.pass_back(tape, grad_gates[i], 0, input);
        }
      });
  return output;
}

}  // namespace limn::nn
