#include "limn/nn/layers.h"

#include <algorithm>
#include <cmath>

namespace limn::nn {
namespace {

const Initializer kSmallNormal{Initializer::Kind::kNormal, 0.02F};

/// What linear and convolution layers share: back through the ReLU, then the bias's gradient.
void activation_and_bias_backward(Tape& tape, Activation activation, const Tensor& output,
                                  const Tensor& gradient, Parameter* bias) {
  if (activation == Activation::kRelu) {
    tape.device().run(ops::ReluBackward{.output = output, .gradient = gradient});
  }
  if (bias != nullptr && tape.trains(*bias)) {
    tape.device().run(
        ops::ColumnSum{.in = gradient, .out = bias->gradient, .add = bias->add_to_gradient()});
  }
}

/// The gradient of a matrix that turned `input` into what has `gradient`.
void add_product_to_gradient(Tape& tape, Parameter& matrix, const Tensor& gradient,
                             const Tensor& input) {
  if (!tape.trains(matrix)) return;
  tape.device().run(ops::Gemm{.a = gradient,
                              .b = input,
                              .out = matrix.gradient,
                              .transpose_a = true,
                              .add = matrix.add_to_gradient()});
}

void scale_in_place(Device& device, const Tensor& values, float scale) {
  if (scale != 1) device.run(ops::ScaleColumns{.in = values, .out = values, .scale = scale});
}

}  // namespace

Initializer torch_uniform(int64_t fan_in) {
  return {Initializer::Kind::kUniform, 1 / std::sqrt(static_cast<float>(fan_in))};
}

Initializer he_normal(int64_t fan_in) {
  return {Initializer::Kind::kNormal, std::sqrt(2 / static_cast<float>(fan_in))};
}

Linear::Linear(const Scope& scope, const std::string& name, const Options& o)
    : weight_(scope.add({.name = name + "weight" + o.suffix,
                         .file_shape = {o.outputs, o.inputs},
                         .initializer = o.weight,
                         .device_shape = {round_up(o.outputs, o.output_multiple), o.inputs},
                         .may_be_widened = true})),
      activation_(o.activation),
      lora_scale_(scope.adapter_scale()) {
  if (o.has_bias) {
    bias_ = &scope.add({.name = name + "bias" + o.suffix,
                        .file_shape = {o.outputs},
                        .initializer = o.bias,
                        .device_shape = {outputs()}});
  }
  const int64_t rank = scope.adapter_rank(name);
  if (rank == 0) return;
  lora_a_ = &scope.add({name + "lora_A.weight", {rank, o.inputs}, torch_uniform(o.inputs)});
  lora_b_ = &scope.add({name + "lora_B.weight", {o.outputs, rank}, constant(0), {outputs(), rank}});
  lora_a_->is_adapter = lora_b_->is_adapter = true;
}

Value Linear::operator()(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  const int64_t rows = input.shape().elements() / weight_.device_shape[1];
  const Tensor x = input.tensor().reshape({rows, weight_.device_shape[1]});
  Value output(device.activation({rows, weight_.device_shape[0]}));
  const Tensor y = output.tensor();
  device.run(ops::Gemm{.a = x,
                       .b = weight_.value,
                       .bias = bias_ != nullptr ? bias_->value : Tensor(),
                       .out = y,
                       .transpose_b = true});
  Temporary hidden;
  if (lora_a_ != nullptr) {
    hidden = device.activation({rows, lora_a_->device_shape[0]});
    device.run(ops::Gemm{.a = x, .b = lora_a_->value, .out = hidden, .transpose_b = true});
    scale_in_place(device, hidden, lora_scale_);
    device.run(
        ops::Gemm{.a = hidden, .b = lora_b_->value, .out = y, .transpose_b = true, .add = true});
  }
  if (activation_ == Activation::kRelu) device.run(ops::Relu{.values = y});

  const std::vector<Parameter*> parameters{&weight_, bias_, lora_a_, lora_b_};
  if (!tape.needs_backward({input}, parameters)) return output;
  tape.record(output, parameters,
              [this, &tape, &device, input, x, y, hidden](const Temporary& gradient) {
                activation_and_bias_backward(tape, activation_, y, gradient, bias_);
                add_product_to_gradient(tape, weight_, gradient, x);
                const Temporary grad_input =
                    input.needs_gradient() ? device.activation(x.shape) : Temporary();
                if (grad_input)
                  device.run(ops::Gemm{.a = gradient, .b = weight_.value, .out = grad_input});
                if (hidden) adapter_backward(tape, x, hidden, gradient, grad_input);
                tape.add_gradient(input, grad_input);
              });
  return output;
}

void Linear::adapter_backward(Tape& tape, const Tensor& x, const Tensor& hidden,
                              const Tensor& gradient, const Tensor& grad_input) const {
  Device& device = tape.device();
  add_product_to_gradient(tape, *lora_b_, gradient, hidden);
  const Temporary grad_hidden = device.activation(hidden.shape);
  device.run(ops::Gemm{.a = gradient, .b = lora_b_->value, .out = grad_hidden});
  scale_in_place(device, grad_hidden, lora_scale_);
  add_product_to_gradient(tape, *lora_a_, grad_hidden, x);
  if (grad_input)
    device.run(ops::Gemm{.a = grad_hidden, .b = lora_a_->value, .out = grad_input, .add = true});
}

Conv2d::Conv2d(const Scope& scope, const std::string& name, const Options& o)
    : weight_(scope.add({.name = name + "weight",
                         .file_shape = {o.outputs, o.inputs, o.window, o.window},
                         .initializer = he_normal(o.inputs * o.window * o.window),
                         .device_shape = {o.outputs, o.window, o.window, o.padded_inputs},
                         .positions = o.window * o.window})),
      bias_(o.bias ? &scope.add({.name = name + "bias", .file_shape = {o.outputs}}) : nullptr),
      params_(o.params),
      activation_(o.activation) {}

ops::Conv2d Conv2d::op_for(const Value& input) const {
  return {.input = input.tensor(),
          .filter = weight_.value,
          .bias = bias_ != nullptr ? bias_->value : Tensor(),
          .params = params_,
          .relu = activation_ == Activation::kRelu};
}

Shape Conv2d::output_shape(const Value& input) const {
  const Shape& in = input.shape();
  const Shape& filter = weight_.device_shape;
  return {in[0], params_.output_size(in[1], filter[1]), params_.output_size(in[2], filter[2]),
          filter[0]};
}

Value Conv2d::with_max_pool(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  ops::Conv2d op = op_for(input);
  op.fuse_max_pool =
      device.info().fuses_max_pool && op.relu && !tape.needs_backward({input}, {&weight_, bias_});
  if (!op.fuse_max_pool) return max_pool(tape, (*this)(tape, input), ops::kMaxPool2x2);
  const Shape whole = output_shape(input);
  Value output(device.activation({whole[0], whole[1] / 2, whole[2] / 2, whole[3]}));
  op.out = output.tensor();
  device.run(op);
  return output;
}

Value Conv2d::operator()(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  Value output(device.activation(output_shape(input)));
  ops::Conv2d op = op_for(input);
  const Tensor y = op.out = output.tensor();
  device.run(op);

  if (!tape.needs_backward({input}, {&weight_, bias_})) return output;
  tape.record(output, {&weight_, bias_},
              [this, &tape, &device, input, y](const Temporary& gradient) {
                activation_and_bias_backward(tape, activation_, y, gradient, bias_);
                if (tape.trains(weight_)) {
                  device.run(ops::Conv2dBackwardFilter{.input = input.tensor(),
                                                       .grad_output = gradient,
                                                       .grad_filter = weight_.gradient,
                                                       .params = params_,
                                                       .add = weight_.add_to_gradient()});
                }
                if (!input.needs_gradient()) return;
                const Temporary grad_input = device.activation(input.shape());
                device.run(ops::Conv2dBackwardData{.grad_output = gradient,
                                                   .filter = weight_.value,
                                                   .grad_input = grad_input,
                                                   .params = params_});
                tape.add_gradient(input, grad_input);
              });
  return output;
}

Embedding::Embedding(const Scope& scope, const std::string& name, int64_t entries, int64_t width,
                     bool adds_entries)
    : weight_(scope.add({.name = name + "weight",
                         .file_shape = {entries, width},
                         .initializer = {Initializer::Kind::kNormal, 1},
                         .read_in_fp32 = adds_entries,
                         .may_be_widened = true})) {}

Value Embedding::operator()(Tape& tape, const Tensor& indices) const {
  Device& device = tape.device();
  Value output(device.activation({indices.shape[0], weight_.device_shape[1]}));
  device.run(ops::GatherRows{.table = weight_.value, .indices = indices, .out = output.tensor()});

  if (!tape.trains(weight_)) return output;
  tape.record(output, {&weight_}, [this, &device, indices](const Temporary& gradient) {
    device.run(ops::SegmentSumRows{.in = gradient,
                                   .indices = indices,
                                   .out = weight_.gradient,
                                   .add = weight_.add_to_gradient()});
  });
  return output;
}

Value Embedding::add_entry(Tape& tape, const Value& input, int64_t index) const {
  Value output(tape.device().activation(input.shape()));
  const Tensor entry = weight_.master.slice(index, 1).reshape({weight_.device_shape[1]});
  tape.device().run(ops::ScaleColumns{.in = input.tensor(), .bias = entry, .out = output.tensor()});
  return output;
}

Offset::Offset(const Scope& scope, const std::string& name, const Shape& shape)
    : offset_(scope.add_fp32({name, shape, kSmallNormal})) {}

Value Offset::operator()(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  const Shape run{offset_.file_shape.elements()};
  const Shape runs{input.shape().elements() / run[0], run[0]};
  Value output(device.activation(input.shape()));
  device.run(ops::ScaleColumns{.in = input.tensor().reshape(runs),
                               .bias = offset_.master.reshape(run),
                               .out = output.tensor().reshape(runs)});

  if (!tape.needs_backward({input}, {&offset_})) return output;
  tape.record(output, {&offset_},
              [this, &tape, &device, input, run, runs](const Temporary& gradient) {
                if (tape.trains(offset_)) {
                  device.run(ops::ColumnSum{.in = gradient.reshape(runs),
                                            .out = offset_.gradient.reshape(run),
                                            .add = offset_.add_to_gradient()});
                }
                tape.add_gradient(input, gradient);
              });
  return output;
}

Value max_pool(Tape& tape, const Value& input, const ops::Pooling& pooling) {
  Device& device = tape.device();
  const Shape& in = input.shape();
  Value output(device.activation({in[0], pooling.params.output_size(in[1], pooling.window),
                                  pooling.params.output_size(in[2], pooling.window), in[3]}));
  device.run(ops::Pool2d{.input = input.tensor(), .out = output.tensor(), .pooling = pooling});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input, pooling](const Temporary& gradient) {
    const Temporary grad_input = device.activation(input.shape());
    device.run(ops::Pool2dBackward{.input = input.tensor(),
                                   .grad_output = gradient,
                                   .grad_input = grad_input,
                                   .pooling = pooling});
    tape.add_gradient(input, grad_input);
  });
  return output;
}

Value average_pool(Tape& tape, const Value& input, int64_t side) {
  const Shape shape = input.shape().with(1, side).with(2, side);
  if (shape == input.shape()) return input;
  Device& device = tape.device();
  Value output(device.activation(shape));
  device.run(ops::AveragePool{.input = input.tensor(), .out = output.tensor()});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input](const Temporary& gradient) {
    const Temporary grad_input = device.activation(input.shape());
    device.run(ops::AveragePoolBackward{.grad_output = gradient, .grad_input = grad_input});
    tape.add_gradient(input, grad_input);
  });
  return output;
}

Value dropout(Tape& tape, const Value& input, float probability, uint32_t site,
              const Tensor& row_ids) {
  if (!tape.drops() || probability == 0) return input;
  Device& device = tape.device();
  const ops::RandomSource random{.key = tape.random_key(), .row_ids = row_ids, .site = site};
  Value output(device.activation(input.shape()));
  device.run(ops::Dropout{
      .in = input.tensor(), .out = output.tensor(), .probability = probability, .random = random});

  if (!input.needs_gradient()) return output;
  // The mask is drawn again, which is cheaper than keeping it.
  tape.record(output, [&tape, &device, input, probability, random](const Temporary& gradient) {
    device.run(ops::Dropout{
        .in = gradient, .out = gradient, .probability = probability, .random = random});
    tape.add_gradient(input, gradient);
  });
  return output;
}

}  // namespace limn::nn
