#include <numeric>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

constexpr float kEpsilon = 0.01F;

TEST_P(OpTest, ScaleColumnsLeavesOutWhatIsAbsent) {
  struct Case {
    Shape shape;
    bool statistics, gain, bias, residual, relu, in_place;
  };
  for (const Case& c : {Case{{2, 3, 2, 24}, true, true, true, true, true, false},
                        Case{{5, 37}, true, true, true, false, false, true},
                        Case{{3, 8}, false, true, false, true, false, false},
                        Case{{1, 1}, false, false, true, false, true, true}}) {
    at_every_alignment([&] {
      const Shape row{c.shape[c.shape.rank() - 1]};
      const Array in = c.in_place ? variable(real(), c.shape) : input(real(), c.shape);
      const Array mean = c.statistics ? input(kF32, row) : Array();
      const Array variance = c.statistics ? input(kF32, row, draw(row, 0.25, 2)) : Array();
      const Array gain = c.gain ? input(kF32, row) : Array();
      const Array bias = c.bias ? input(kF32, row) : Array();
      const Array residual = c.residual ? input(real(), c.shape) : Array();
      const Array out = c.in_place ? in : output(real(), c.shape);
      run(ops::ScaleColumns{in, mean, variance, gain, bias, residual, out, kEpsilon, c.relu});

      Expectations expected(c.shape.elements());
      for (int64_t i = 0; i < c.shape.elements(); ++i) {
        const int64_t column = i % row[0];
        const double scale =
            (gain ? gain[column] : 1) / (variance ? std::sqrt(variance[column] + kEpsilon) : 1);
        expected[i].add(scale * in[i]);
        if (mean) expected[i].add(-scale * mean[column]);
        if (bias) expected[i].add(bias[column]);
        if (residual) expected[i].add(residual[i]);
        if (c.relu) expected[i].value = std::max(expected[i].value, 0.0);
      }
      expect_close(out, expected);
    });
  }
}

TEST_P(OpTest, BatchNormBackward) {
  // The last is long enough for two stages.
  for (const Shape& shape : {Shape{1, 1}, Shape{2, 3, 2, 24}, Shape{300, 5}}) {
    for (const bool relu : {false, true}) {
      const Shape row{shape[shape.rank() - 1]};
      const Array x = input(real(), shape), mean = input(kF32, row), gain = input(kF32, row);
      const Array variance = input(kF32, row, draw(row, 0.25, 2));
      const Array y = relu ? input(real(), shape) : Array();
      const Array gradient = variable(real(), shape), dx = output(real(), shape);
      const Array grad_gain = output(kF32, row, relu), grad_bias = output(kF32, row, relu);
      run(ops::BatchNormBackward{
          x, y, gradient, dx, {mean, variance, gain, kEpsilon}, grad_gain, grad_bias, relu});

      Values masked = gradient.values;
      Expectations inputs, gains = start_sums(grad_gain, relu),
                           biases = start_sums(grad_bias, relu);
      for (int64_t i = 0; i < shape.elements(); ++i) {
        const int64_t c = i % row[0];
        if (relu && y[i] <= 0) masked[i] = 0;
        const double scaled = masked[i] / std::sqrt(variance[c] + kEpsilon);
        inputs.push_back(Expected::within(scaled * gain[c], scaled));
        gains[c].add(scaled * x[i]);
        gains[c].add(-scaled * mean[c]);
        biases[c].add(masked[i]);
      }
      expect_equal(gradient, masked);
      expect_close(dx, inputs);
      expect_close(grad_gain, gains);
      expect_close(grad_bias, biases);
    }
  }
}

TEST_P(OpTest, FoldBatchNorm) {
  for (const Shape& shape : {Shape{3, 1, 1, 5}, Shape{2, 3, 3, 8}}) {
    at_every_alignment([&] {
      const Shape row{shape[0]};
      const Array filter = input(real(), shape), mean = input(kF32, row), gain = input(kF32, row),
                  bias = input(kF32, row);
      const Array variance = input(kF32, row, draw(row, 0.25, 2));
      const ops::FoldBatchNorm op{filter,
                                  {mean, variance, gain, kEpsilon},
                                  bias,
                                  output(real(), shape),
                                  output(real(), row)};
      run(op);
      const auto scale = [&](int64_t k) { return gain[k] / std::sqrt(variance[k] + kEpsilon); };
      Expectations weights, biases;
      for (int64_t i = 0; i < shape.elements(); ++i)
        weights.push_back(Expected::within(filter[i] * scale(i * row[0] / shape.elements()), 2));
      for (int64_t k = 0; k < row[0]; ++k)
        biases.push_back(Expected::within(bias[k] - mean[k] * scale(k), 3));
      expect_close(op.folded_filter, weights);
      expect_close(op.folded_bias, biases);
    });
  }
}

TEST_P(OpTest, LayerNormAndItsBackward) {
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 7}, Shape{9, 24}, Shape{2, 387}}) {
    for (const bool rms : {false, true}) {
      at_every_alignment([&] {
        const int64_t columns = shape[1];
        const Array x = input(real(), shape, draw(shape, -1, 3));
        const Array gain = input(kF32, {columns});
        const Array bias = rms ? Array() : input(kF32, {columns});
        const Array dy = input(real(), shape);
        const Array y = output(real(), shape);
        const Array dx = output(real(), shape);
        const Array normalized = output(real(), shape);
        run(ops::LayerNorm{x, gain, bias, y, kEpsilon, rms});
        run(ops::LayerNormBackward{x, gain, dy, dx, normalized, kEpsilon, rms});

        Expectations outputs, gradients, standard;
        for (int64_t first = 0; first < shape.elements(); first += columns) {
          const auto mean_of = [&](const auto& term) {
            double sum = 0;
            for (int64_t c = 0; c < columns; ++c) sum += term(c);
            return sum / columns;
          };
          const double mean = rms ? 0 : mean_of([&](int64_t c) { return x[first + c]; });
          const double deviation = std::sqrt(
              kEpsilon + mean_of([&](int64_t c) { return std::pow(x[first + c] - mean, 2); }));
          const auto z = [&](int64_t c) { return (x[first + c] - mean) / deviation; };
          const auto dz = [&](int64_t c) { return dy[first + c] * gain[c]; };
          const double shift = rms ? 0 : mean_of(dz);
          const double slope = mean_of([&](int64_t c) { return dz(c) * z(c); });
          for (int64_t c = 0; c < columns; ++c) {
            standard.push_back(Expected::within(z(c), 3));
            outputs.push_back(Expected::within(z(c) * gain[c] + (rms ? 0 : bias[c]), 3));
            gradients.push_back(Expected::within((dz(c) - shift - z(c) * slope) / deviation, 3));
          }
        }
        expect_close(y, outputs);
        expect_close(normalized, standard);
        expect_close(dx, gradients);
      });
    }
  }
}

TEST_P(OpTest, LayerNormAddsABranchFirstAndItsBackwardMayAdd) {
  for (const Shape& shape : {Shape{3, 7}, Shape{9, 24}}) {
    for (const bool scaled : {false, true}) {
      at_every_alignment([&] {
        const Array x = input(real(), shape);
        const Array branch = input(real(), shape);
        const Array scale = scaled ? input(kF32, {shape[1]}) : Array();
        const Array gain = input(kF32, {shape[1]});
        const Array sum = output(real(), shape);
        const Array fused = output(real(), shape);
        run(ops::LayerNorm{x, gain, {}, fused, kEpsilon, false, branch, scale, sum});
        Expectations sums;
        for (int64_t i = 0; i < shape.elements(); ++i)
          sums.push_back(
              Expected::within(x[i] + (scaled ? scale[i % shape[1]] : 1) * branch[i], 2));
        expect_close(sum, sums);
        // The plain forms are held to a reference above.
        const Array plain = output(real(), shape);
        run(ops::LayerNorm{sum, gain, {}, plain, kEpsilon});
        const auto close_to = [&](const Array& computed, const Array& start) {
          Expectations expected;
          for (const double value : read(computed)) {
            expected.emplace_back(Expected::within(value, 3)).may_round_to(real());
            if (start) expected.back().add(start[std::ssize(expected) - 1]);
          }
          return expected;
        };
        expect_close(fused, close_to(plain, {}));

        const Array added = output(real(), shape, true);
        run(ops::LayerNormBackward{x, gain, branch, plain, {}, kEpsilon});
        run(ops::LayerNormBackward{x, gain, branch, added, {}, kEpsilon, false, true});
        expect_close(added, close_to(plain, added));
      });
    }
  }
}

TEST_P(OpTest, RmsNormTakesResidualsWhoseSquaresOverflowFp16) {
  const Array x = input(real(), {1, 2}, {24576, -24576});
  const Array y = output(real(), {1, 2});
  run(ops::LayerNorm{x, input(kF32, {2}, {1, 1}), {}, y, 0, true});
  expect_close(y, {Expected::within(1, 1), Expected::within(-1, 1)});
}

TEST_P(OpTest, LayerNormKeepsASmallSpreadAroundALargeMean) {
  // In fp32, the mean of the squares has lost this spread.
  const double spread = real() == kF32 ? 1 : 256;
  const Array x = input(real(), {1, 2}, {32768 - spread, 32768 + spread});
  const Array y = output(real(), {1, 2});
  run(ops::LayerNorm{x, input(kF32, {2}, {1, 1}), input(kF32, {2}, {0, 0}), y, 0});
  expect_close(y, {Expected::within(-1, 1), Expected::within(1, 1)});
}

}  // namespace
}  // namespace limn::test
