#include "arithmetic.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "limn/core/random.h"

namespace limn::doctor {
namespace {

using Results = std::map<std::string, std::vector<float>>;

Results compute(nn::Device& device, DType real) {
  Random random(0, "arithmetic");
  const auto converted = [&](const Tensor& from, DType type) {
    Temporary to = device.temporary(type, from.shape);
    device.run(ops::Copy{.in = from, .out = to});
    return to;
  };
  const auto draw = [&](DType type, const Shape& shape) {
    // Sixty-fourths are exact in bf16 too, so every device starts from the same numbers.
    std::vector<float> values(shape.elements());
    for (float& value : values) value = static_cast<float>(random.below(129) - 64) / 64;
    return converted(device.upload(values, DType::kFloat32, shape), type);
  };
  const auto read = [&](const Tensor& from) {
    return device.backend().download<float>(converted(from, DType::kFloat32));
  };

  const Temporary images = draw(real, {2, 14, 14, 32});
  const Temporary filter = draw(real, {32, 3, 3, 32});
  const Temporary bias = draw(real, {32});
  const Temporary maps = device.temporary(real, images.shape);
  device.run(ops::Conv2d{images, filter, bias, maps, {.padding = 1}, true});

  const Temporary inputs = draw(real, {24, 64});
  const Temporary weights = draw(real, {128, 64});
  const Temporary product = device.temporary(DType::kFloat32, {24, 128});
  device.run(ops::Gemm{.a = inputs, .b = weights, .out = product, .transpose_b = true});

  const Temporary gates = draw(DType::kFloat32, product.shape);
  const Temporary gate_bias = draw(DType::kFloat32, {128});
  const Temporary previous = draw(DType::kFloat32, {24, 32});
  const Temporary cell = device.temporary(DType::kFloat32, previous.shape);
  const Temporary hidden = device.temporary(real, previous.shape);
  device.run(ops::LstmCell{gates, gate_bias, previous, cell, hidden});
  return {{"convolution", read(maps)}, {"matrix product", read(product)}, {"LSTM", read(hidden)}};
}

double relative_error(const std::vector<float>& found, const std::vector<float>& expected) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(found[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace

Check check_arithmetic(nn::Device& device, nn::Device& cpu) {
  Check check{"arithmetic"};
  const Results expected = compute(cpu, DType::kFloat32);
  for (const DType real : std::set{DType::kFloat32, device.precision()}) {
    // Two roundings of the result.
    const double limit = real == DType::kFloat32 ? 1e-5 : 0x1p-7;
    double worst = 0;
    for (const auto& [name, values] : compute(device, real)) {
      const double error = relative_error(values, expected.at(name));
      worst = std::max(worst, error);
      if (error <= limit) continue;
      check.fail(fmt::format("the {} in {} is wrong by {:.1e}", name, to_string(real), error),
                 "try another card: if that one passes, this one is faulty");
    }
    check.note(
        fmt::format("in {} a convolution, a product and an LSTM are within {:.1e} of the CPU",
                    to_string(real), worst));
  }
  return check;
}

}  // namespace limn::doctor
