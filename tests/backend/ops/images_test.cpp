#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

TEST_P(OpTest, ReluBackwardAlsoUndoesAPoolAndSumsForABias) {
  // The last has enough windows for two stages.
  for (const Shape& shape : {Shape{1, 2, 2, 1}, Shape{2, 4, 6, 24}, Shape{3, 20, 20, 5}}) {
    for (const bool pooled : {false, true}) {
      at_every_alignment([&] {
        // Few values make ties, and windows without a positive pixel.
        Values outputs = draw(shape, -3, 3);
        for (double& value : outputs) value = std::max(0.0, std::round(value));
        const Array y = input(real(), shape, outputs);
        const Array dy =
            pooled ? input(real(), {shape[0], shape[1] / 2, shape[2] / 2, shape[3]}) : Array();
        const Array gradient = output(real(), shape, !pooled);
        const Array grad_bias = output(kF32, {shape[3]}, pooled);
        run(ops::ReluBackward{y, gradient, grad_bias, pooled, dy});

        // The pool's own gradient is held to a reference below.
        const Array before = pooled ? output(real(), shape) : input(real(), shape, gradient.values);
        if (pooled) run(ops::Pool2dBackward{y, dy, before, ops::kMaxPool2x2});
        Values expected = read(before);
        Expectations sums = start_sums(grad_bias, pooled);
        for (int64_t i = 0; i < shape.elements(); ++i)
          sums[i % shape[3]].add(expected[i] = y[i] > 0 ? expected[i] : 0);
        expect_equal(gradient, expected);
        expect_close(grad_bias, sums);
      });
    }
  }
}

TEST_P(OpTest, CutPatchesLeavesOutThePixelsPastTheLastOne) {
  for (const int64_t channels : {3, 8}) {
    at_every_alignment([&] {
      const Array images = input(real(), {2, 7, 10, channels});
      const Array out = output(real(), {2, 2, 3, 9 * channels});
      run(ops::CutPatches{images, out, 3});
      Values expected;
      for (int64_t patch = 0; patch < 12; ++patch) {
        for (int64_t y = 0; y < 3; ++y) {
          const int64_t pixel = (patch / 6 * 7 + patch % 6 / 3 * 3 + y) * 10 + patch % 3 * 3;
          std::copy_n(&images.values[pixel * channels], 3 * channels, std::back_inserter(expected));
        }
      }
      expect_equal(out, expected);
    });
  }
}

TEST_P(OpTest, PrepareImagesCropsAndPadsChannels) {
  constexpr int64_t kSize = 9;
  constexpr int64_t kCrop = 5;
  constexpr std::array<float, 3> kMean{123.68F, 116.8F, 103.9F};
  constexpr std::array<float, 3> kDeviation{58.4F, 1, 57.4F};
  for (const int64_t channels : {3, 4, 8, 16}) {
    at_every_alignment([&] {
      const Shape stored{3, 3, kSize, kSize};
      const Array pixels = input(DType::kUInt8, stored, draw(stored, 0, 256));
      const Array corners = input(DType::kInt32, {3, 2}, {0, 0, 4, 4, 1, 3});
      const Array out = output(real(), {3, kCrop, kCrop, channels});
      run(ops::PrepareImages{pixels, corners, out, kMean, kDeviation});

      Expectations expected(out.elements());
      for (int64_t pixel = 0; pixel < 3 * kCrop * kCrop; ++pixel) {
        const int64_t image = pixel / (kCrop * kCrop);
        const int64_t y = pixel / kCrop % kCrop + static_cast<int64_t>(corners[2 * image]);
        const int64_t x = pixel % kCrop + static_cast<int64_t>(corners[2 * image + 1]);
        for (int64_t c = 0; c < 3; ++c) {
          const double value = pixels[((image * 3 + c) * kSize + y) * kSize + x];
          expected[pixel * channels + c].add((value - kMean[c]) / kDeviation[c]);
        }
      }
      expect_close(out, expected);
    });
  }
}

struct Pool {
  Shape input;
  ops::Pooling pooling;

  Shape output() const {
    const auto [stride, padding] = pooling.params;
    const int64_t slack = 2 * padding - pooling.window;
    return {input[0], (input[1] + slack) / stride + 1, (input[2] + slack) / stride + 1, input[3]};
  }

  /// The offset of the input that output `i` takes.
  int64_t winner(const Array& x, int64_t i) const {
    const Shape out = output();
    const auto [stride, padding] = pooling.params;
    const int64_t line = i / out[3] / out[2];
    int64_t best = -1;
    for (int tap = 0; tap < pooling.window * pooling.window; ++tap) {
      const int64_t row = line % out[1] * stride - padding + tap / pooling.window;
      const int64_t column = i / out[3] % out[2] * stride - padding + tap % pooling.window;
      if (row < 0 || row >= input[1] || column < 0 || column >= input[2]) continue;
      const int64_t at =
          ((line / out[1] * input[1] + row) * input[2] + column) * out[3] + i % out[3];
      if (best < 0 || x[at] > x[best] || std::isnan(x[at])) best = at;
    }
    return best;
  }
};

/// Windows that tile, that leave an edge over, that overlap and reach the padding, and that skip.
const std::vector<Pool> kPools{{{2, 4, 6, 16}, {2, {2, 0}}}, {{1, 3, 6, 5}, {3, {3, 0}}},
                               {{2, 5, 7, 8}, {2, {2, 0}}},  {{2, 7, 6, 8}, {3, {2, 1}}},
                               {{1, 4, 5, 3}, {3, {1, 2}}},  {{1, 8, 7, 1}, {2, {3, 0}}}};

/// Few values, so that ties are common, and all negative, so that padding would win if it counted.
Values with_ties_and_a_nan(Values values) {
  for (double& value : values) value = value < -0.5 ? -kInfinity : std::floor(2 * value) - 3;
  values[values.size() / 3] = kNan;
  return values;
}

TEST_P(OpTest, Pool2d) {
  for (const Pool& pool : kPools) {
    at_every_alignment([&] {
      const Array x = input(real(), pool.input, with_ties_and_a_nan(draw(pool.input)));
      const Array y = output(real(), pool.output());
      run(ops::Pool2d{x, y, pool.pooling});
      Values expected(y.elements());
      for (int64_t i = 0; i < std::ssize(expected); ++i) expected[i] = x[pool.winner(x, i)];
      expect_equal(y, expected);
    });
  }
}

TEST_P(OpTest, Pool2dBackwardGivesTiesToTheFirst) {
  for (const Pool& pool : kPools) {
    at_every_alignment([&] {
      const Array x = input(real(), pool.input, with_ties_and_a_nan(draw(pool.input)));
      const Array dy = input(real(), pool.output());
      const Array dx = output(real(), pool.input);
      run(ops::Pool2dBackward{x, dy, dx, pool.pooling});
      Expectations sums(dx.elements());
      for (int64_t i = 0; i < dy.elements(); ++i) sums[pool.winner(x, i)].add(dy[i]);
      expect_close(dx, sums);
    });
  }
}

TEST_P(OpTest, AveragePoolAndItsBackwardUseAdaptiveWindows) {
  // To one cell, by windows that tile, by windows that overlap, and to the same size.
  for (const auto& sides : std::vector<std::pair<Shape, Shape>>{{{2, 3, 3, 8}, {2, 1, 1, 8}},
                                                                {{1, 4, 6, 5}, {1, 2, 2, 5}},
                                                                {{2, 7, 5, 24}, {2, 4, 3, 24}},
                                                                {{1, 2, 2, 1}, {1, 2, 2, 1}}}) {
    at_every_alignment([&] {
      const auto& [from, to] = sides;
      const Array x = input(real(), from);
      const Array dy = input(real(), to);
      const Array y = output(real(), to);
      const Array dx = output(real(), from);
      run(ops::AveragePool{x, y});
      run(ops::AveragePoolBackward{dy, dx});

      Expectations means(to.elements()), gradients(from.elements());
      for (int64_t i = 0; i < to.elements(); ++i) {
        const int64_t line = i / to[3] / to[2];
        const int64_t column = i / to[3] % to[2];
        const int64_t top = line % to[1] * from[1] / to[1];
        const int64_t left = column * from[2] / to[2];
        const int64_t height = ceil_div((line % to[1] + 1) * from[1], to[1]) - top;
        const int64_t width = ceil_div((column + 1) * from[2], to[2]) - left;
        for (int64_t k = 0; k < height * width; ++k) {
          const int64_t at =
              ((line / to[1] * from[1] + top + k / width) * from[2] + left + k % width) * to[3] +
              i % to[3];
          means[i].add(x[at] / (height * width));
          gradients[at].add(dy[i] / (height * width));
        }
      }
      expect_close(y, means);
      expect_close(dx, gradients);
    });
  }
}

}  // namespace
}  // namespace limn::test
