#include "limn/nn/rotary.h"

#include <cmath>

namespace limn::nn {

RotaryAngles::RotaryAngles(int64_t head_size, double theta) {
  for (int64_t i = 0; i < head_size; i += 2)
    frequencies_.push_back(std::pow(theta, -static_cast<double>(i) / head_size));
}

void RotaryAngles::fill(std::span<const int32_t> positions, std::span<float> angles) const {
  const size_t half = frequencies_.size();
  for (size_t row = 0; row < positions.size(); ++row) {
    for (size_t i = 0; i < half; ++i) {
      const double angle = positions[row] * frequencies_[i];
      angles[2 * row * half + i] = static_cast<float>(std::cos(angle));
      angles[(2 * row + 1) * half + i] = static_cast<float>(std::sin(angle));
    }
  }
}

Temporary RotaryAngles::upload(Device& device, std::span<const int32_t> positions) const {
  std::vector<float> angles(positions.size() * columns());
  fill(positions, angles);
  return device.upload(angles, DType::kFloat32, {std::ssize(positions), columns()});
}

Value rotate(Tape& tape, const Value& input, int64_t columns, const Tensor& angles) {
  if (!angles) return input;
  tape.device().run(
      ops::Rotate{.values = input.tensor().slice_columns(0, columns), .angles = angles});
  Value output(input.tensor());

  if (!input.needs_gradient()) return output;
  tape.record(output, [&tape, input, columns, angles](const Temporary& gradient) {
    tape.device().run(ops::Rotate{
        .values = gradient.slice_columns(0, columns), .angles = angles, .inverse = true});
    tape.add_gradient(input, gradient);
  });
  return output;
}

}  // namespace limn::nn
