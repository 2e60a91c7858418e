#include "limn/nn/linear.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace limn::nn {
namespace {

bool lie_end_to_end(const Tensor& first, const Tensor& second) {
  if (!first || !second) return !first && !second;
  return first.as<std::byte>() + first.bytes() == second.as<std::byte>();
}

bool can_be_joined(const Parameter* first, const Parameter* second) {
  if (first == nullptr || second == nullptr) return first == second;
  return lie_end_to_end(first->value, second->value) &&
         lie_end_to_end(first->gradient, second->gradient);
}

}  // namespace

Initializer torch_uniform(int64_t fan_in) {
  return {Initializer::Kind::kUniform, 1 / std::sqrt(static_cast<float>(fan_in))};
}

Initializer he_normal(int64_t fan_in) {
  return {Initializer::Kind::kNormal, std::sqrt(2 / static_cast<float>(fan_in))};
}

/// Parts whose parameters lie end to end, so that one product serves them all.
class Linear::Run {
 public:
  using Which = Parameter* Part::*;

  explicit Run(std::span<const Part> own) : parts(own) {}

  bool has(Which which) const { return parts.front().*which != nullptr; }
  bool trains(const Tape& tape, Which which) const {
    return has(which) && tape.trains(*(parts.front().*which));
  }
  ops::ProductPrecision precision() const { return parts.front().weight->product_precision; }

  Tensor values(Which which) const {
    return has(which) ? joined(which, &Parameter::value) : Tensor();
  }
  /// Its share of the layer's output, or of that one's gradient.
  Tensor columns_of(const Tensor& all) const {
    return all.slice_columns(parts.front().first_column, values(&Part::weight).shape[0]);
  }

  /// The gradient of the matrices that turned `input` into what has `gradient`.
  void add_matrix_gradient(Tape& tape, Which which, const Tensor& input,
                           const Tensor& gradient) const {
    if (!trains(tape, which)) return;
    tape.device().run(ops::Gemm{.a = gradient,
                                .b = input,
                                .out = joined(which, &Parameter::gradient),
                                .transpose_a = true,
                                .add = add_to_gradient(which)});
  }
  void add_bias_gradient(Tape& tape, const Tensor& gradient) const {
    if (!trains(tape, &Part::bias)) return;
    tape.device().run(ops::ColumnSum{.in = gradient,
                                     .out = joined(&Part::bias, &Parameter::gradient),
                                     .add = add_to_gradient(&Part::bias)});
  }

  /// Calls `visit(part, own)` with each part by itself. `own` gives its columns of the hidden rows.
  template <class Visit>
  void for_each_adapter(const Visit& visit) const {
    const int64_t rank = parts.front().lora_a->device_shape[0];
    for (size_t i = 0; i < parts.size(); ++i) {
      visit(Run(parts.subspan(i, 1)),
            [=](const Tensor& all) { return all.slice_columns(i * rank, rank); });
    }
  }

  std::span<const Part> parts;

 private:
  Tensor joined(Which which, Tensor Parameter::*tensor) const {
    Tensor all = parts.front().*which->*tensor;
    for (const Part& part : parts.subspan(1))
      all.shape = all.shape.with(0, all.shape[0] + (part.*which)->device_shape[0]);
    return all;
  }

  bool add_to_gradient(Which which) const {
    bool add = false;
    for (const Part& part : parts) add = (part.*which)->add_to_gradient();
    return add;
  }
};

Linear::Linear(const Scope& scope, const std::string& name, const Options& options)
    : activation_(options.activation), lora_scale_(scope.adapter_scale()) {
  stack(scope, name, options);
}

Linear& Linear::stack(const Scope& scope, const std::string& name, const Options& o) {
  const int64_t columns = round_up(o.outputs, o.output_multiple);
  Part part{.first_column = std::exchange(outputs_, outputs_ + columns)};
  part.weight = &scope.add({.name = name + "weight" + o.suffix,
                            .file_shape = {o.outputs, o.inputs},
                            .initializer = o.weight,
                            .device_shape = {columns, o.inputs},
                            .may_be_widened = true,
                            .is_matrix = true});
  if (o.has_bias) {
    part.bias = &scope.add({.name = name + "bias" + o.suffix,
                            .file_shape = {o.outputs},
                            .initializer = o.bias,
                            .device_shape = {columns}});
  }
  if (const int64_t rank = scope.adapter_rank(name); rank > 0) {
    part.lora_a = &scope.add({name + "lora_A.weight", {rank, o.inputs}, torch_uniform(o.inputs)});
    part.lora_b =
        &scope.add({name + "lora_B.weight", {o.outputs, rank}, constant(0), {columns, rank}});
    part.lora_a->is_adapter = part.lora_b->is_adapter = true;
  }
  for (const Run::Which which : {&Part::weight, &Part::bias, &Part::lora_a}) {
    if (!parts_.empty() && part.*which != nullptr) (part.*which)->follows = parts_.back().*which;
  }
  parts_.push_back(part);
  return *this;
}

/// A CPU would gain little by joining parts, and its rounding would then depend on whether they are
/// still mapped from their file.
std::vector<Linear::Run> Linear::runs(const Device& device) const {
  std::vector<Run> all;
  size_t first = 0;
  for (size_t end = 1; end <= parts_.size(); ++end) {
    const auto goes_on = [&](Run::Which which) {
      return can_be_joined(parts_[end - 1].*which, parts_[end].*which);
    };
    if (end < parts_.size() && device.info().is_gpu && goes_on(&Part::weight) &&
        goes_on(&Part::bias) && goes_on(&Part::lora_a))
      continue;
    all.emplace_back(std::span(parts_).subspan(first, end - first));
    first = end;
  }
  return all;
}

std::vector<Parameter*> Linear::parameters() const {
  std::vector<Parameter*> all;
  for (const Part& part : parts_)
    all.insert(all.end(), {part.weight, part.bias, part.lora_a, part.lora_b});
  return all;
}

Value Linear::operator()(Tape& tape, const Value& input) const {
  Device& device = tape.device();
  const int64_t inputs = parts_.front().weight->device_shape[1];
  const Tensor x = input.tensor().reshape({input.shape().elements() / inputs, inputs});
  Value output(device.activation({x.rows(), outputs_}));
  const Tensor y = output.tensor();
  apply(device, x, y);
  const std::vector<Temporary> hiddens = apply_adapters(device, x, y);
  if (activation_ == Activation::kRelu) device.run(ops::Relu{.values = y});

  if (!tape.needs_backward({input}, parameters())) return output;
  tape.record(output, parameters(),
              [this, &tape, &device, input, x, y, hiddens](const Temporary& gradient) {
                if (activation_ == Activation::kRelu)
                  device.run(ops::ReluBackward{.output = y, .gradient = gradient});
                add_gradients(tape, x, gradient);
                Tensor grad_x;
                if (input.needs_gradient()) {
                  const Tape::Destination sum = tape.destination_for(input);
                  grad_x = sum.tensor.reshape(x.shape);
                  pass_back(device, gradient, grad_x, sum.add);
                }
                adapters_backward(tape, x, hiddens, gradient, grad_x);
              });
  return output;
}

void Linear::apply(Device& device, const Tensor& x, const Tensor& y) const {
  for (const Run& run : runs(device)) {
    device.run(ops::Gemm{.a = x,
                         .b = run.values(&Part::weight),
                         .bias = run.values(&Part::bias),
                         .out = run.columns_of(y),
                         .transpose_b = true,
                         .precision = run.precision()});
  }
}

void Linear::pass_back(Device& device, const Tensor& gradient, const Tensor& grad_x,
                       bool add) const {
  for (const Run& run : runs(device)) {
    device.run(ops::Gemm{.a = run.columns_of(gradient),
                         .b = run.values(&Part::weight),
                         .out = grad_x,
                         .add = std::exchange(add, true),
                         .precision = run.precision()});
  }
}

void Linear::add_gradients(Tape& tape, const Tensor& x, const Tensor& gradient) const {
  for (const Run& run : runs(tape.device())) {
    run.add_bias_gradient(tape, run.columns_of(gradient));
    run.add_matrix_gradient(tape, &Part::weight, x, run.columns_of(gradient));
  }
}

std::vector<Temporary> Linear::apply_adapters(Device& device, const Tensor& x,
                                              const Tensor& y) const {
  std::vector<Temporary> hiddens;
  for (const Run& run : runs(device)) {
    Temporary& hidden = hiddens.emplace_back();
    if (!run.has(&Part::lora_a)) continue;
    const Tensor a = run.values(&Part::lora_a);
    hidden = device.activation({x.rows(), a.rows()});
    device.run(ops::Gemm{.a = x, .b = a, .out = hidden, .transpose_b = true, .scale = lora_scale_});
    run.for_each_adapter([&](const Run& part, const auto& own) {
      device.run(ops::Gemm{.a = own(hidden),
                           .b = part.values(&Part::lora_b),
                           .out = part.columns_of(y),
                           .transpose_b = true,
                           .add = true});
    });
  }
  return hiddens;
}

void Linear::adapters_backward(Tape& tape, const Tensor& x, std::span<const Temporary> hiddens,
                               const Tensor& gradient, const Tensor& grad_x) const {
  Device& device = tape.device();
  auto next = hiddens.begin();
  for (const Run& run : runs(device)) {
    const Tensor hidden = *next++;
    if (!hidden) continue;
    const Temporary grad_hidden = device.activation(hidden.shape);
    run.for_each_adapter([&](const Run& part, const auto& own) {
      part.add_matrix_gradient(tape, &Part::lora_b, own(hidden), part.columns_of(gradient));
      device.run(ops::Gemm{.a = part.columns_of(gradient),
                           .b = part.values(&Part::lora_b),
                           .out = own(grad_hidden),
                           .scale = lora_scale_});
    });
    run.add_matrix_gradient(tape, &Part::lora_a, x, grad_hidden);
    if (grad_x)
      device.run(
          ops::Gemm{.a = grad_hidden, .b = run.values(&Part::lora_a), .out = grad_x, .add = true});
  }
}

}  // namespace limn::nn
