#include <numbers>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

/// Less than a pack, whole packs, packs and a tail, and more than one block of them.
const std::vector<int64_t> kCounts{1, 3, 16, 37, 2053};

TEST_P(OpTest, Fill) {
  for (const int64_t count : kCounts) {
    at_every_alignment([&] {
      const Array out = output(real(), {count});
      run(ops::Fill{.out = out, .value = -0.3F});
      expect_equal(out, Values(count, -0.3F));
    });
  }
}

TEST_P(OpTest, CopyRoundsToNearest) {
  for (const DType from : real_and_f32()) {
    for (const DType to : real_and_f32()) {
      for (const int64_t count : kCounts) {
        at_every_alignment([&] {
          const Array in = input(from, {count});
          const Array out = output(to, {1, count});
          run(ops::Copy{.in = in, .out = out});
          expect_equal(out, in.values);
        });
      }
    }
  }
}

TEST_P(OpTest, CopyAdds) {
  for (const DType from : real_and_f32()) {
    for (const DType to : real_and_f32()) {
      at_every_alignment([&] {
        const Array in = input(from, {37});
        const Array out = output(to, {37}, true);
        run(ops::Copy{.in = in, .out = out, .add = true});
        Expectations sums = start_sums(out, true);
        for (int64_t i = 0; i < 37; ++i) sums[i].add(in[i]);
        expect_close(out, sums);
      });
    }
  }
}

TEST_P(OpTest, ReluKeepsNan) {
  for (const int64_t count : kCounts) {
    at_every_alignment([&] {
      Values values = draw({count});
      values.front() = -kInfinity;
      values[count / 2] = kNan;
      const Array x = variable(real(), {count}, values);
      run(ops::Relu{.values = x});
      Values expected = x.values;
      for (double& value : expected) value = value < 0 ? 0 : value;
      expect_equal(x, expected);
    });
  }
}

TEST_P(OpTest, ReluBackwardPassesOnlyWherePositive) {
  for (const int64_t count : kCounts) {
    at_every_alignment([&] {
      Values outputs = draw({count});
      Values gradients = draw({count});
      outputs[count / 2] = kNan;
      outputs.back() = 0;
      gradients.back() = kInfinity;
      const Array y = input(real(), {count}, outputs);
      const Array gradient = variable(real(), {count}, gradients);
      run(ops::ReluBackward{.output = y, .gradient = gradient});
      Values expected(count);
      for (int64_t i = 0; i < count; ++i) expected[i] = y[i] > 0 ? gradient[i] : 0;
      expect_equal(gradient, expected);
    });
  }
}

double reference_activation(ops::ActivationFunction function, double x) {
  if (function == ops::ActivationFunction::kSigmoid) return 1 / (1 + std::exp(-x));
  if (function == ops::ActivationFunction::kTanh) return std::tanh(x);

  if (function == ops::ActivationFunction::kSoftplus) return std::log1p(std::exp(x));
  if (function == ops::ActivationFunction::kTanhGelu)
    return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
  return x * std::erfc(-x / std::numbers::sqrt2) / 2;
}

TEST_P(OpTest, ActivationAndItsBackward) {
  using enum ops::ActivationFunction;
  for (const ops::ActivationFunction function : {kGelu, kSigmoid, kTanh, kTanhGelu, kSoftplus}) {
    const auto f = [&](double x) { return reference_activation(function, x); };
    for (const int64_t count : kCounts) {
      at_every_alignment([&] {
        Values values = draw({count}, -6, 6);
        if (count > 3) values.back() = kNan;
        values[count / 2] = 300;
        values[count / 3] = -300;
        const Array x = input(real(), {count}, values);
        const Array y = output(real(), {count});
        const Array gradient = variable(real(), {count});
        run(ops::Activation{x, y, function});
        run(ops::ActivationBackward{x, gradient, function});
        Expectations outputs, gradients;
        for (int64_t i = 0; i < count; ++i) {
          // A central difference shares no formula with the kernels, and is good to 1e-9 here.
          constexpr double kStep = 0x1p-16;
          const double derivative = (f(x[i] + kStep) - f(x[i] - kStep)) / (2 * kStep);
          // Unlike a GELU, softplus is not small near 0.
          const double size = function == kSoftplus ? std::abs(x[i]) + 1 : x[i];
          outputs.push_back(
              Expected::within(f(x[i]), function == kSigmoid || function == kTanh ? 1 : size));
          gradients.push_back(Expected::within(gradient[i] * derivative, gradient[i]));
        }
        expect_close(y, outputs);
        expect_close(gradient, gradients);
      });
    }
  }
}

TEST_P(OpTest, SwiGluAndItsBackward) {
  const auto silu = [](double x) { return x / (1 + std::exp(-x)); };
  for (const int64_t half : {1, 16, 37}) {
    at_every_alignment([&] {
      Values values = draw({3, 2 * half}, -6, 6);
      values[0] = 300;
      values[2 * half] = -300;
      const Array x = input(real(), {3, 2 * half}, values);
      const Array y = output(real(), {3, half});
      const Array dy = input(real(), {3, half});
      const Array dx = output(real(), x.shape);
      run(ops::SwiGlu{x, y});
      run(ops::SwiGluBackward{x, dy, dx});
      Expectations outputs, gradients(x.elements());
      for (int64_t i = 0; i < y.elements(); ++i) {
        constexpr double kStep = 0x1p-16;
        const int64_t gate = i + i / half * half;
        const double other = x[gate + half];
        const double slope = (silu(x[gate] + kStep) - silu(x[gate] - kStep)) / (2 * kStep);
        outputs.push_back(Expected::within(silu(x[gate]) * other, x[gate] * other));
        gradients[gate] = Expected::within(dy[i] * other * slope, dy[i] * other);
        gradients[gate + half] = Expected::within(dy[i] * silu(x[gate]), dy[i] * x[gate]);
      }
      expect_close(y, outputs);
      expect_close(dx, gradients);
    });
  }
}

TEST_P(OpTest, MultiplyMayOverwriteItsFirstFactor) {
  for (const int64_t count : kCounts) {
    for (const bool in_place : {false, true}) {
      at_every_alignment([&] {
        const Array a = in_place ? variable(real(), {count}) : input(real(), {count});
        const Array b = input(real(), {count});
        const Array out = in_place ? a : output(real(), {count});
        run(ops::Multiply{a, b, out});
        Values expected(count);
        for (int64_t i = 0; i < count; ++i) expected[i] = a[i] * b[i];
        expect_equal(out, expected);
      });
    }
  }
}

TEST_P(OpTest, RotateTurnsEachHeadsPairsEitherWay) {
  for (const auto& [heads, size] : {std::pair<int64_t, int64_t>{1, 2}, {3, 16}, {2, 22}}) {
    for (const bool inverse : {false, true}) {
      at_every_alignment([&, heads = heads, size = size] {
        const Shape shape{3, heads * size};
        const Array x = inverse ? variable(real(), shape) : strided(input(real(), shape), true);
        const Array angles = input(kF32, {3, size});
        run(ops::Rotate{x, angles, inverse});
        Expectations expected;
        for (int64_t i = 0; i < shape.elements(); ++i) {
          const int64_t half = size / 2;
          const int64_t cosine = i / shape[1] * size + i % half;
          const double partner = i % size < half ? -x[i + half] : x[i - half];
          expected.push_back(Expected::within(
              x[i] * angles[cosine] + (inverse ? -1 : 1) * partner * angles[cosine + half], 2));
        }
        expect_close(x, expected);
      });
    }
  }
}

TEST_P(OpTest, DropoutDependsOnRowIdAndColumnAlone) {
  struct Case {
    int64_t columns;
    float probability;
    bool in_place;
  };
  for (const Case& c : {Case{1, 0.5F, false}, Case{13, 0.25F, true}, Case{520, 0.5F, false},
                        Case{16, 0.9F, true}, Case{8, 0, false}}) {
    at_every_alignment([&] {
      const Shape shape{5, c.columns};
      const Array key = integers({-7, 123456789});
      const Array row_ids = integers({4, 0, 2000000000, 4, ops::kNone});
      const Array in = c.in_place ? variable(real(), shape) : input(real(), shape);
      const Array out = c.in_place ? in : output(real(), shape);
      run(ops::Dropout{
          .in = in, .out = out, .probability = c.probability, .random = {key, row_ids, 3}});
      Expectations expected(shape.elements());
      for (int64_t i = 0; i < shape.elements(); ++i) {
        const double chance = reference_uniform(key, 3, row_ids[i / c.columns], i % c.columns);
        if (chance >= c.probability) expected[i].add(in[i] / (1.0 - c.probability));
      }
      expect_close(out, expected);
    });
  }
}

TEST_P(OpTest, ColumnSum) {
  // The last three are long enough for two stages.
  for (const Shape& shape : {Shape{7}, Shape{1, 1}, Shape{33, 5}, Shape{2, 3, 5, 72}, Shape{700, 8},
                             Shape{259, 37}, Shape{9001, 1}}) {
    for (const bool add : {false, true}) {
      at_every_alignment([&] {
        const Array in = input(real(), shape);
        const int64_t columns = in.columns();
        const Array out = output(kF32, {columns}, add);
        run(ops::ColumnSum{.in = in, .out = out, .add = add});
        Expectations sums = start_sums(out, add);
        for (int64_t i = 0; i < std::ssize(in.values); ++i) sums[i % columns].add(in[i]);
        expect_close(out, sums);
      });
    }
  }
}

TEST_P(OpTest, ColumnSumWithFactors) {
  for (const Shape& shape : {Shape{1, 1}, Shape{33, 5}, Shape{700, 8}}) {
    at_every_alignment([&] {
      const Array in = input(real(), shape);
      const Array factors = input(real(), shape);
      const Array out = output(kF32, {shape[1]}, true);
      run(ops::ColumnSum{.in = strided(in), .out = out, .add = true, .factors = factors});
      Expectations sums = start_sums(out, true);
      for (int64_t i = 0; i < shape.elements(); ++i) sums[i % shape[1]].add(in[i] * factors[i]);
      expect_close(out, sums);
    });
  }
}

}  // namespace
}  // namespace limn::test
