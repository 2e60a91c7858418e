#include "limn/nn/pointwise.h"

#include <array>
#include <cmath>

#include "limn/core/random.h"
#include "limn/nn/shaping.h"
#include "support/backends.h"

namespace limn::test {
namespace {

using nn::Tape;
using nn::Value;
using Floats = std::vector<float>;

const Shape kShape{3, 7};

/// An elementwise function of two operands, on the tape and in double precision.
struct Case {
  std::string name;
  std::function<Value(Tape&, const Value&, const Value&)> function;
  std::function<double(double, double)> reference;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<Case> cases() {
  return {
      {"add", nn::add, std::plus()},
      {"subtract", nn::subtract, std::minus()},
      {"multiply", nn::multiply, std::multiplies()},
      {"gelu of a product",
       [](Tape& tape, const Value& a, const Value& b) { return gelu(tape, multiply(tape, a, b)); },
       [](double a, double b) { return a * b * std::erfc(-a * b / std::sqrt(2)) / 2; }},
      {"one value as both operands",
       [](Tape& tape, const Value& a, const Value& b) {
         return add(tape, multiply(tape, a, a), add(tape, subtract(tape, b, b), b));
       },
       [](double a, double b) { return a * a + b; }},
      {"a loop over rows",
       [](Tape& tape, const Value& a, const Value& b) {
         std::vector<Value> steps;
         for (const auto& [first, count] : {std::pair{0, 2}, {2, 1}}) {
           steps.push_back(multiply(tape, slice_rows(tape, a, first, count),
                                    slice_rows(tape, b, first, count)));
         }
         return concat_rows(tape, steps);
       },
       std::multiplies()},
      // As in a GRU's update, the candidate is used twice.
      {"a gate",
       [](Tape& tape, const Value& a, const Value& b) {
         const Value candidate = tanh(tape, a);
         return add(tape, candidate,
                    multiply(tape, sigmoid(tape, b), subtract(tape, b, candidate)));
       },
       [](double a, double b) { return (1 - logistic(b)) * std::tanh(a) + logistic(b) * b; }}};
}

class Pointwise : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = why_absent(GetParam());
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  Floats draw() {
    Floats values(kShape.elements());
    random_.fill_uniform(values, 2);
    return values;
  }

  Random random_{1, "pointwise"};
};

TEST_P(Pointwise, GradientsMatchCentralDifferences) {
  nn::Device device(open_backend(GetParam()), DType::kFloat32);
  const Temporary key = device.upload(nn::random_key(1));
  const auto upload = [&](const Floats& values) {
    return device.upload(values, DType::kFloat32, kShape);
  };
  for (const Case& c : cases()) {
    // An operand may be frozen, and the other must still get its gradient.
    for (const auto& trained : {std::array{true, true}, {true, false}, {false, true}}) {
      SCOPED_TRACE(c.name + ", training " + ::testing::PrintToString(trained));
      const std::array inputs{draw(), draw()};
      const Floats grad_output = draw();
      Tape tape(device, key);
      const std::array operands{Value(upload(inputs[0])), Value(upload(inputs[1]))};
      std::array<Floats, 2> gradients;
      for (const int side : {0, 1}) {
        if (!trained[side]) continue;
        tape.record(operands[side], [&, side](const Temporary& gradient) {
          gradients[side] = device.backend().download<float>(gradient);
        });
      }
      const Value output = c.function(tape, operands[0], operands[1]);
      const Floats found = device.backend().download<float>(output.tensor());
      tape.add_gradient(output, upload(grad_output));
      tape.backward();

      constexpr double kStep = 1e-5;
      for (size_t i = 0; i < found.size(); ++i) {
        const double a = inputs[0][i];
        const double b = inputs[1][i];
        EXPECT_NEAR(found[i], c.reference(a, b), 2e-6);
        const std::array rises{c.reference(a + kStep, b) - c.reference(a - kStep, b),
                               c.reference(a, b + kStep) - c.reference(a, b - kStep)};
        for (const int side : {0, 1}) {
          if (!trained[side]) continue;
          EXPECT_NEAR(gradients[side].at(i), grad_output[i] * rises[side] / (2 * kStep), 4e-6);
        }
      }
    }
  }
}

TEST_P(Pointwise, RefusesOperandsOfDifferentShapes) {
  nn::Device device(open_backend(GetParam()), DType::kFloat32);
  Tape tape(device);
  const Value matrix(device.activation({3, 7}));
  const Value row(device.activation({1, 7}));
  for (const auto function : {nn::add, nn::subtract, nn::multiply}) {
    EXPECT_THAT(error_of([&] { function(tape, matrix, row); }), HasSubstr("should be"));
  }
}

LIMN_TEST_ON_EVERY_BACKEND(Pointwise);

}  // namespace
}  // namespace limn::test
