#include "limn/nn/shaping.h"

#include <algorithm>

namespace limn::nn {
namespace {

Tensor as_matrix(const Tensor& tensor) {
  return tensor.reshape({tensor.shape[0], tensor.elements() / tensor.shape[0]});
}

Temporary copy_of_columns(Device& device, const Tensor& from, int64_t first, int64_t count) {
  Temporary copy = device.temporary(from.type, {from.shape[0], count});
  device.run(
      ops::CopyColumns{.in = as_matrix(from), .out = copy, .in_first = first, .count = count});
  return copy;
}

}  // namespace

Value reshape(Tape& tape, const Value& input, const Shape& shape) {
  Value output({input.tensor().reshape(shape), input.tensor().lease});

  if (!input.needs_gradient()) return output;
  tape.record(output,
              [&tape, input](const Temporary& gradient) { tape.add_gradient(input, gradient); });
  return output;
}

Value flatten(Tape& tape, const Value& input) {
  Device& device = tape.device();
  const Shape& in = input.shape();
  const Shape by_pixel{in[0], in[1] * in[2], in[3]};
  const Shape by_channel{in[0], in[3], in[1] * in[2]};
  Value output(device.activation({in[0], in.with(0, 1).elements()}));
  device.run(ops::Transpose{.in = input.tensor().reshape(by_pixel),
                            .out = output.tensor().reshape(by_channel)});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input, by_pixel, by_channel](const Temporary& gradient) {
    const Temporary grad_input = device.activation(by_pixel);
    device.run(ops::Transpose{.in = gradient.reshape(by_channel), .out = grad_input});
    tape.add_gradient(input, grad_input);
  });
  return output;
}

Value gather_rows(Tape& tape, const Value& table, const Tensor& indices) {
  Device& device = tape.device();
  Value output(device.activation(table.shape().with(0, indices.shape[0])));
  device.run(ops::GatherRows{.table = table.tensor(), .indices = indices, .out = output.tensor()});

  if (!table.needs_gradient()) return output;
  tape.record(output, [&tape, &device, table, indices](const Temporary& gradient) {
    const Temporary grad_table = device.activation(table.shape());
    device.run(ops::SegmentSumRows{.in = gradient, .indices = indices, .out = grad_table});
    tape.add_gradient(table, grad_table);
  });
  return output;
}

Value slice_rows(Tape& tape, const Value& input, int64_t first, int64_t count) {
  if (count == input.shape()[0]) return input;
  Value output({input.tensor().slice(first, count), input.tensor().lease});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, input, first, count](const Temporary& gradient) {
    tape.device().run(
        ops::Copy{.in = gradient, .out = tape.gradient_of(input).slice(first, count), .add = true});
  });
  return output;
}

Value concat_rows(Tape& tape, const std::vector<Value>& parts) {
  std::vector<int64_t> starts{0};
  for (const Value& part : parts) starts.push_back(starts.back() + part.shape()[0]);
  const auto rows_of = [starts](const Tensor& whole, size_t i) {
    return whole.slice(starts[i], starts[i + 1] - starts[i]);
  };
  Value output(tape.device().activation(parts[0].shape().with(0, starts.back())));
  for (size_t i = 0; i < parts.size(); ++i) {
    tape.device().run(ops::Copy{.in = parts[i].tensor(), .out = rows_of(output.tensor(), i)});
  }

  if (std::ranges::none_of(parts, &Value::needs_gradient)) return output;
  tape.record(output, [&tape, parts, rows_of](const Temporary& gradient) {
    for (size_t i = 0; i < parts.size(); ++i)
      tape.add_gradient(parts[i], {rows_of(gradient, i), gradient.lease});
  });
  return output;
}

Value slice_columns(Tape& tape, const Value& input, int64_t first, int64_t count) {
  if (input.shape() == Shape{input.shape()[0], count}) return input;
  Device& device = tape.device();
  Value output(copy_of_columns(device, input.tensor(), first, count));

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input, first, count](const Temporary& gradient) {
    const Temporary whole = device.zeros(gradient.type, input.shape());
    device.run(ops::CopyColumns{
        .in = gradient, .out = as_matrix(whole), .out_first = first, .count = count});
    tape.add_gradient(input, whole);
  });
  return output;
}

Value concat_columns(Tape& tape, const std::vector<Value>& parts) {
  Device& device = tape.device();
  std::vector<int64_t> starts{0};
  for (const Value& part : parts)
    starts.push_back(starts.back() + as_matrix(part.tensor()).columns());
  Value output(device.temporary(parts[0].tensor().type, {parts[0].shape()[0], starts.back()}));
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor part = as_matrix(parts[i].tensor());
    device.run(ops::CopyColumns{
        .in = part, .out = output.tensor(), .out_first = starts[i], .count = part.columns()});
  }

  if (std::ranges::none_of(parts, &Value::needs_gradient)) return output;
  tape.record(output, [&tape, &device, parts, starts](const Temporary& gradient) {
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i].needs_gradient()) continue;
      tape.add_gradient(parts[i],
                        copy_of_columns(device, gradient, starts[i], starts[i + 1] - starts[i]));
    }
  });
  return output;
}

Value in_slices(Tape& tape, const Scope& scope, const Value& images, int64_t count,
                const std::function<Value(const Value&)>& layers) {
  const int64_t total = images.shape()[0];
  if (count >= total || tape.device().info().is_gpu || (tape.training() && scope.has_gradients()))
    return layers(images);
  Temporary joined;
  for (int64_t first = 0; first < total; first += count) {
    const int64_t size = std::min(count, total - first);
    const Value part = layers(slice_rows(tape, images, first, size));
    if (!joined) joined = tape.device().activation(part.shape().with(0, total));
    tape.device().run(ops::Copy{.in = part.tensor(), .out = joined.slice(first, size)});
  }
  return Value(joined);
}

}  // namespace limn::nn
