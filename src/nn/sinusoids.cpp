#include "limn/nn/sinusoids.h"

#include <algorithm>
#include <cmath>

namespace limn::nn {

void fill_sinusoids(std::span<float> table, int64_t width) {
  const int64_t half = width / 2;
  for (int64_t i = 0; i < half; ++i) {
    const double rate = std::pow(1e-4, static_cast<double>(i) / std::max<int64_t>(half - 1, 1));
    for (int64_t position = 0; position < std::ssize(table) / width; ++position) {
      table[position * width + i] = static_cast<float>(std::sin(position * rate));
      table[position * width + half + i] = static_cast<float>(std::cos(position * rate));
    }
  }
}

Value add_positions(Tape& tape, const Value& input, const Tensor& table, float scale) {
  Device& device = tape.device();
  const Shape by_sequence{input.shape().elements() / table.elements(), table.elements()};
  Value output(device.activation(input.shape()));
  device.run(ops::ScaleColumns{.in = input.tensor().reshape(by_sequence),
                               .bias = table.reshape({table.elements()}),
                               .out = output.tensor().reshape(by_sequence),
                               .scale = scale});

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, &device, input, scale](const Temporary& gradient) {
    device.run(ops::ScaleColumns{.in = gradient, .out = gradient, .scale = scale});
    tape.add_gradient(input, gradient);
  });
  return output;
}

}  // namespace limn::nn
