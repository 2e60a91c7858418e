#include "limn/nn/line_layers.h"

#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"

namespace limn::nn {
namespace {

Parameter* add_per_channel(const Scope& scope, const std::string& name, int64_t channels,
                           float value) {
  return &scope.add_fp32({name, {channels}, constant(value)});
}

Linear::Options gru_products(int64_t inputs, int64_t units, const std::string& suffix) {
  return {.inputs = inputs, .outputs = 3 * units, .suffix = suffix};
}

}  // namespace

LineBlock::LineBlock(const Scope& scope, const std::string& name, const Options& o)
    : options_(o),
      convolution_(scope, name + "conv.",
                   {.inputs = o.inputs,
                    .outputs = o.outputs,
                    .window = o.window,
                    .params = {.padding = static_cast<int>(o.window / 2)},
                    .padded_inputs = o.padded_inputs,
                    .bias = false}),
      gain_(o.normalizes ? add_per_channel(scope, name + "norm.weight", o.outputs, 1) : nullptr),
      bias_(
          *add_per_channel(scope, name + (o.normalizes ? "norm.bias" : "conv.bias"), o.outputs, 0)),
      slopes_(o.learns_slopes ? add_per_channel(scope, name + "prelu.weight", o.outputs, o.slope)
                              : nullptr) {}

Value LineBlock::operator()(Tape& tape, const Value& input, const ops::Strip& strip) const {
  Device& device = tape.device();
  const int64_t channels = options_.outputs;
  const Value map = convolution_(tape, input);
  const Temporary moments = device.temporary(DType::kFloat32, {strip.lines(), 2, channels});
  const ops::LineBlock block{.map = map.tensor(),
                             .strip = strip,
                             .gain = gain_ != nullptr ? gain_->master : Tensor(),
                             .bias = bias_.master,
                             .slopes = slopes_ != nullptr ? slopes_->master : Tensor(),
                             .moments = moments,
                             .slope = options_.slope,
                             .epsilon = 1e-5F,
                             .pool_columns = options_.pool_columns,
                             .pool_rows = options_.pool_rows};
  Value output(device.activation(block.pooled_shape()));
  device.run(ops::NormalizeAndPool{
      block, device.temporary(DType::kFloat32, {strip.frames(), 2, channels}), output.tensor()});

  // These are in the order of the op's sums.
  const std::vector<Parameter*> parameters{&bias_, gain_, slopes_};
  if (!tape.needs_backward({map}, parameters)) return output;
  tape.record(
      output, parameters,
      [&tape, &device, map, moments, block, parameters](const Temporary& gradient) {
        const Shape shape = moments.shape.with(1, ops::NormalizeAndPoolBackward::kSums);
        const Temporary sums = device.temporary(DType::kFloat32, shape);
        const Temporary grad_map = device.activation(map.shape());
        device.run(ops::NormalizeAndPoolBackward{
            block, gradient, device.temporary(DType::kFloat32, shape.with(0, block.strip.frames())),
            sums, grad_map});
        const Tensor by_line = sums.reshape({shape[0], shape[1] * shape[2]});
        for (int64_t i = 0; i < shape[1]; ++i) {
          if (parameters[i] == nullptr || !tape.trains(*parameters[i])) continue;
          device.run(ops::ColumnSum{.in = by_line.slice_columns(i * shape[2], shape[2]),
                                    .out = parameters[i]->gradient,
                                    .add = parameters[i]->add_to_gradient()});
        }
        tape.add_gradient(map, grad_map);
      });
  return output;
}

Gru::Gru(const Scope& scope, const std::string& name, const Lstm::Options& o)
    : units_(o.units),
      from_input_(scope, name, gru_products(o.inputs, o.units, "_ih" + o.suffix)),
      from_hidden_(scope, name, gru_products(o.units, o.units, "_hh" + o.suffix)) {}

Value Gru::operator()(Tape& tape, const Value& input, const std::vector<int64_t>& step_rows) const {
  Device& device = tape.device();
  const Value all = from_input_(tape, input);
  const auto gate = [&](const Value& gates, int64_t index) {
    return slice_columns(tape, gates, index * units_, units_);
  };
  Value hidden(device.zeros(device.precision(), {step_rows[0], units_}));
  std::vector<Value> hiddens;
  int64_t first = 0;
  for (const int64_t rows : step_rows) {
    const Value x = slice_rows(tape, all, std::exchange(first, first + rows), rows);
    hidden = slice_rows(tape, hidden, 0, rows);
    const Value h = from_hidden_(tape, hidden);
    const auto opened = [&](int64_t index) {
      const Value of_input = gate(x, index);
      return sigmoid(tape, add(tape, of_input, gate(h, index)));
    };
    const Value reset = opened(0);
    const Value update = opened(1);
    const Value recalled = multiply(tape, reset, gate(h, 2));
    const Value candidate = tanh(tape, add(tape, gate(x, 2), recalled));
    hidden = add(tape, candidate, multiply(tape, update, subtract(tape, hidden, candidate)));
    hiddens.push_back(hidden);
  }
  return concat_rows(tape, hiddens);
}

Value reorder_rows(Tape& tape, const Value& input, const Tensor& indices, const Tensor& inverse) {
  Device& device = tape.device();
  Value output(device.activation(input.shape().with(0, indices.shape[0])));
  device.run(ops::GatherRows{.table = input.tensor(), .indices = indices, .out = output.tensor()});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input, inverse](const Temporary& gradient) {
    const Temporary grad_input = device.activation(input.shape());
    device.run(ops::GatherRows{.table = gradient, .indices = inverse, .out = grad_input});
    tape.add_gradient(input, grad_input);
  });
  return output;
}

Temporary log_softmax(Device& device, const Tensor& logits, int64_t classes) {
  Temporary log_probs = device.temporary(DType::kFloat32, logits.shape);
  device.run(ops::MixLogProbs{.logits = logits, .out = log_probs, .classes = classes});
  return log_probs;
}

Temporary ctc_loss(Tape& tape, const Value& logits, const CtcTargets& targets) {
  Device& device = tape.device();
  const Temporary log_probs = log_softmax(device, logits.tensor(), targets.classes);
  const Temporary lattice = device.temporary(
      DType::kFloat32, {2, targets.strip.frames(), 2 * targets.labels.columns() + 1});
  Temporary losses = device.temporary(DType::kFloat32, {targets.strip.lines()});
  const Temporary gradient =
      logits.needs_gradient() ? device.activation(logits.shape()) : Temporary();
  device.run(ops::Ctc{.log_probs = log_probs,
                      .strip = targets.strip,
                      .labels = targets.labels,
                      .lattice = lattice,
                      .losses = losses,
                      .weights = gradient ? targets.weights : Tensor(),
                      .grad_logits = gradient,
                      .classes = targets.classes});
  tape.add_gradient(logits, gradient);
  return losses;
}

}  // namespace limn::nn
