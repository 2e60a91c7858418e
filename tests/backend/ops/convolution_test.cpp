#include <algorithm>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

struct Convolution {
  Shape input;
  Shape filter;
  ops::ConvParams params;

  Shape output() const {
    const auto steps = [&](int axis) {
      return (input[axis] + int64_t{2} * params.padding - filter[axis]) / params.stride + 1;
    };
    return {input[0], steps(1), steps(2), filter[0]};
  }

  /// Calls `visit(x, w, y)` with the offsets of each product x w that is part of an output y.
  void for_each_product(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
    const Shape out = output();
    const int64_t channels = input[3];
    for (int64_t y = 0; y < out.elements(); ++y) {
      const int64_t k = y % out[3];
      const int64_t q = y / out[3] % out[2];
      const int64_t p = y / out[3] / out[2] % out[1];
      const int64_t n = y / out[3] / out[2] / out[1];
      for (int64_t tap = 0; tap < filter[1] * filter[2]; ++tap) {
        const int64_t row = p * params.stride - params.padding + tap / filter[2];
        const int64_t column = q * params.stride - params.padding + tap % filter[2];
        if (row < 0 || row >= input[1] || column < 0 || column >= input[2]) continue;
        const int64_t x = ((n * input[1] + row) * input[2] + column) * channels;
        const int64_t w = (k * filter[1] * filter[2] + tap) * channels;
        for (int64_t c = 0; c < channels; ++c) visit(x + c, w + c, y);
      }
    }
  }
};

std::vector<Convolution> convolutions(DType type) {
  std::vector<Convolution> cases{
      {{3, 11, 9, 8}, {8, 3, 3, 8}, {1, 1}},  {{1, 1, 1, 16}, {24, 3, 3, 16}, {1, 1}},
      {{2, 10, 7, 8}, {16, 3, 2, 8}, {2, 0}}, {{2, 5, 6, 24}, {8, 1, 1, 24}, {2, 0}},
      {{3, 10, 10, 8}, {8, 1, 1, 8}, {2, 0}}, {{2, 8, 8, 8}, {16, 4, 4, 8}, {4, 0}},
      {{1, 9, 9, 8}, {8, 7, 7, 8}, {2, 3}}};
  // In bf16, callers pad channels to a multiple of 8.
  if (type == kF32) {
    cases.push_back({{2, 7, 5, 3}, {5, 3, 3, 3}, {1, 1}});
    cases.push_back({{1, 4, 4, 1}, {1, 3, 3, 1}, {1, 0}});
  }
  return cases;
}

TEST_P(OpTest, Conv2d) {
  for (const Convolution& c : convolutions(real())) {
    const Array x = input(real(), c.input);
    const Array w = input(real(), c.filter);
    const Array b = input(real(), {c.filter[0]});
    Expectations products(c.output().elements());
    c.for_each_product([&](int64_t i, int64_t j, int64_t y) { products[y].add(x[i] * w[j]); });

    for (const bool bias : {false, true}) {
      for (const bool relu : {false, true}) {
        SCOPED_TRACE(::testing::Message() << "bias " << bias << ", relu " << relu);
        const Array y = output(real(), c.output());
        run(ops::Conv2d{x, w, bias ? b : Array(), y, c.params, relu});
        Expectations expected = products;
        for (int64_t i = 0; i < std::ssize(expected); ++i) {
          if (bias) expected[i].may_round_to(real());  // A second kernel may add it.
          if (bias) expected[i].add(b[i % c.filter[0]]);
          if (relu) expected[i].value = std::max(expected[i].value, 0.0);
        }
        expect_close(y, expected);
      }
    }
  }
}

TEST_P(OpTest, Conv2dAddsAResidualBeforeItsRelu) {
  const Convolution c{{2, 5, 6, 24}, {8, 1, 1, 24}, {2, 0}};
  const Array x = input(real(), c.input);
  const Array w = input(real(), c.filter);
  const Array b = input(real(), {c.filter[0]});
  const Array residual = input(real(), c.output());
  const Array y = output(real(), c.output());
  run(ops::Conv2d{x, w, b, y, c.params, true, false, residual});
  Expectations expected(y.elements());
  c.for_each_product([&](int64_t i, int64_t j, int64_t out) { expected[out].add(x[i] * w[j]); });
  for (int64_t i = 0; i < y.elements(); ++i) {
    for (const double term : {residual[i], b[i % c.filter[0]]}) {
      expected[i].may_round_to(real());  // Further kernels may add them.
      expected[i].add(term);
    }
    expected[i].value = std::max(expected[i].value, 0.0);
  }
  expect_close(y, expected);
}

TEST_P(OpTest, Conv2dBackwardData) {
  for (const Convolution& c : convolutions(real())) {
    const Array dy = input(real(), c.output());
    const Array w = input(real(), c.filter);
    const Array dx = output(real(), c.input);
    run(ops::Conv2dBackwardData{dy, w, dx, c.params});
    Expectations sums(c.input.elements());
    c.for_each_product([&](int64_t x, int64_t j, int64_t y) { sums[x].add(dy[y] * w[j]); });
    expect_close(dx, sums);
  }
}

TEST_P(OpTest, Conv2dBackwardFilter) {
  for (const Convolution& c : convolutions(real())) {
    const Array x = input(real(), c.input);
    const Array dy = input(real(), c.output());
    Expectations products(c.filter.elements());
    c.for_each_product([&](int64_t i, int64_t w, int64_t y) { products[w].add(x[i] * dy[y]); });

    for (const bool add : {false, true}) {
      const Array dw = output(kF32, c.filter, add);
      run(ops::Conv2dBackwardFilter{x, dy, dw, c.params, add});
      Expectations expected = products;
      for (int64_t i = 0; i < std::ssize(expected); ++i) {
        expected[i].may_round_to(real());  // cuDNN gives the gradient in the data's type.
        if (add) expected[i].add(dw[i]);
      }
      expect_close(dw, expected);
    }
  }
}

}  // namespace
}  // namespace limn::test
