#include "limn/nn/layers.h"

#include <algorithm>
#include <cmath>

#include "limn/nn/norms.h"

namespace limn::nn {
namespace {

const Initializer kSmallNormal{Initializer::Kind::kNormal, 0.02F};

/// Goes back through any ReLU, and takes the bias's gradient. `op` has the rest of ReluBackward.
void activation_and_bias_backward(Tape& tape, Activation activation, Parameter* bias,
                                  ops::ReluBackward op) {
  if (bias != nullptr && tape.trains(*bias)) {
    op.grad_bias = bias->gradient;
    op.add = bias->add_to_gradient();
  }
  if (activation == Activation::kRelu) {
    tape.device().run(op);
  } else if (op.grad_bias) {
    tape.device().run(ops::ColumnSum{.in = op.gradient, .out = op.grad_bias, .add = op.add});
  }
}

Parameter& add_filter(const Scope& scope, const std::string& name, const Conv2d::Options& o) {
  return scope.add({.name = name + "weight",
                    .file_shape = {o.outputs, o.inputs, o.window, o.window},
                    .initializer = he_normal(o.inputs * o.window * o.window),
                    .device_shape = {o.outputs, o.window, o.window, o.padded_inputs},
                    .positions = o.window * o.window});
}

}  // namespace

Conv2d::Conv2d(const Scope& scope, const std::string& name, const Options& o)
    : weight_(add_filter(scope, name, o)),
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

Value Conv2d::operator()(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  Value output(device.activation(output_shape(input)));
  ops::Conv2d op = op_for(input);
  const Tensor y = op.out = output.tensor();
  device.run(op);

  if (!tape.needs_backward({input}, {&weight_, bias_})) return output;
  tape.record(output, {&weight_, bias_}, [this, &tape, input, y](const Temporary& gradient) {
    activation_and_bias_backward(tape, activation_, bias_, {.output = y, .gradient = gradient});
    backward(tape, input, gradient);
  });
  return output;
}

void Conv2d::backward(Tape& tape, const Value& input, const Tensor& gradient) const {
  Device& device = tape.device();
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
}

Value Conv2d::with_max_pool(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  const Shape whole = output_shape(input);
  const bool records = tape.needs_backward({input}, {&weight_, bias_});
  ops::Conv2d op = op_for(input);
  if (!op.relu || (records && whole[1] % 2 + whole[2] % 2 != 0))
    return max_pool(tape, (*this)(tape, input), ops::kMaxPool2x2);

  op.fuse_max_pool = device.info().fuses_max_pool && !records;
  const Temporary map = op.fuse_max_pool ? Temporary() : device.activation(whole);
  Value output(device.activation({whole[0], whole[1] / 2, whole[2] / 2, whole[3]}));
  op.out = map ? map : output.tensor();
  device.run(op);
  if (map)
    device.run(ops::Pool2d{.input = map, .out = output.tensor(), .pooling = ops::kMaxPool2x2});

  if (!records) return output;
  tape.record(output, {&weight_, bias_}, [this, &tape, input, map](const Temporary& grad_pooled) {
    const Temporary gradient = tape.device().activation(map.shape);
    activation_and_bias_backward(tape, activation_, bias_,
                                 {.output = map, .gradient = gradient, .grad_pooled = grad_pooled});
    backward(tape, input, gradient);
  });
  return output;
}

Value Conv2d::with_norm(Tape& tape, const Value& input, const FrozenBatchNorm& norm,
                        Activation activation, const Value& residual) const {
  Device& device = tape.device();
  // A CPU keeps its filters packed, which a filter that is folded anew would undo.
  if (!device.info().is_gpu || norm.trains(tape) ||
      tape.needs_backward({input, residual}, {&weight_}))
    return norm(tape, (*this)(tape, input), activation, residual);
  const Temporary filter = device.activation(weight_.device_shape);
  const Temporary bias = device.activation({filter.shape[0]});
  device.run(ops::FoldBatchNorm{.filter = weight_.value,
                                .norm = norm.statistics(),
                                .bias = norm.bias(),
                                .folded_filter = filter,
                                .folded_bias = bias});
  Value output(device.activation(output_shape(input)));
  device.run(ops::Conv2d{.input = input.tensor(),
                         .filter = filter,
                         .bias = bias,
                         .out = output.tensor(),
                         .params = params_,
                         .relu = activation == Activation::kRelu,
                         .residual = residual ? Tensor(residual.tensor()) : Tensor()});
  return output;
}

PatchEmbedding::PatchEmbedding(const Scope& scope, const std::string& name, int64_t side,
                               int64_t width)
    : weight_(add_filter(scope, name,
                         {.inputs = 3,
                          .outputs = width,
                          .window = side,
                          .padded_inputs = scope.device().info().image_channels})),
      bias_(scope.add({.name = name + "bias", .file_shape = {width}})) {}

Value PatchEmbedding::operator()(Tape& tape, const Value& images) const {
  Device& device = tape.device();
  const Shape& in = images.shape();
  const int64_t side = weight_.device_shape[1];
  const Shape matrix{weight_.device_shape[0], side * side * in[3]};
  const Temporary patches = device.activation({in[0], in[1] / side, in[2] / side, matrix[1]});
  device.run(ops::CutPatches{.input = images.tensor(), .out = patches, .side = side});
  Value output(device.activation(patches.shape.with(3, matrix[0])));
  const auto as_rows = [](const Tensor& t) { return t.reshape({t.rows(), t.columns()}); };
  device.run(ops::Gemm{.a = as_rows(patches),
                       .b = weight_.value.reshape(matrix),
                       .bias = bias_.value,
                       .out = as_rows(output.tensor()),
                       .transpose_b = true});

  if (!tape.needs_backward({}, {&weight_, &bias_})) return output;
  tape.record(output, {&weight_, &bias_},
              [this, &tape, &device, patches, matrix, as_rows](const Temporary& gradient) {
                activation_and_bias_backward(tape, Activation::kNone, &bias_,
                                             {.gradient = gradient});
                if (!tape.trains(weight_)) return;
                device.run(ops::Gemm{.a = as_rows(gradient),
                                     .b = as_rows(patches),
                                     .out = weight_.gradient.reshape(matrix),
                                     .transpose_a = true,
                                     .add = weight_.add_to_gradient()});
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
