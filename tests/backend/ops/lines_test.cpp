#include <algorithm>
#include <map>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

// Three lines, of 5, 1 and 4 frames.
const Values kSpans{0, 5, 6, 1, 8, 4};
const Values kOwners{0, 0, 0, 0, 0, -1, 1, -1, 2, 2, 2, 2, -1};
constexpr int64_t kStripLines = 3;
constexpr int64_t kStripFrames = 13;

struct BlockCase {
  int64_t frame_columns;
  int64_t height;
  int64_t channels;
  int64_t pool_columns;
  int64_t pool_rows;
  bool normalizes;
  bool has_slopes;

  /// The output of one channel of one line, whose pixels are `x`. The numbers are the bias, the
  /// gain and the slope.
  Values forward(Values x, const Values& numbers) const {
    const auto count = static_cast<double>(x.size());
    double mean = 0;
    double variance = 0;
    for (const double value : x) mean += value / count;
    for (const double value : x) variance += (value - mean) * (value - mean) / count;
    const int64_t rows = height / pool_rows;
    Values out(std::ssize(x) / height / pool_columns * rows, -kInfinity);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (i % height / pool_rows == rows) continue;
      double y = numbers[0];
      y += normalizes ? numbers[1] * (x[i] - mean) / std::sqrt(variance + 1e-5) : x[i];
      double& largest = out[i / height / pool_columns * rows + i % height / pool_rows];
      largest = std::max(largest, y > 0 ? y : y * numbers[2]);
    }
    return out;
  }
};

TEST_P(OpTest, NormalizeAndPoolAndItsBackward) {
  for (const BlockCase& b : {BlockCase{2, 5, 19, 2, 2, true, false},
                             {4, 3, 3, 1, 3, true, true},
                             {1, 2, 16, 1, 1, false, true},
                             {4, 4, 1, 2, 2, false, false}}) {
    const Shape shape{1, kStripFrames * b.frame_columns, b.height, b.channels};
    // No two values of a window are equal in any type, since a maximum has no derivative there.
    Values values(shape.elements());
    for (int64_t i = 0; i < shape.elements(); ++i)
      values[i] = static_cast<double>((i / b.channels * 37 + i % b.channels * 11) % 101 - 40) / 32;
    const Array map = input(real(), shape, values);
    const Array gain = input(kF32, {b.channels});
    const Array bias = input(kF32, {b.channels});
    const Array slopes = input(kF32, {b.channels}, draw({b.channels}, 0.1, 0.4));
    const ops::LineBlock block{
        .map = map,
        .strip = {input(DType::kInt32, {kStripLines, 2}, kSpans), integers(kOwners)},
        .gain = b.normalizes ? gain : Array(),
        .bias = bias,
        .slopes = b.has_slopes ? slopes : Array(),
        .moments = output(kF32, {kStripLines, 2, b.channels}),
        .slope = 0.25,
        .epsilon = 1e-5,
        .pool_columns = b.pool_columns,
        .pool_rows = b.pool_rows};
    const Array out = output(real(), block.pooled_shape());
    const Array gradient = input(real(), out.shape);
    const Array sums = output(kF32, {kStripLines, 3, b.channels});
    const Array grad_map = output(real(), shape);
    run(ops::NormalizeAndPool{block, output(kF32, {kStripFrames, 2, b.channels}), out});
    run(ops::NormalizeAndPoolBackward{block, gradient, output(kF32, {kStripFrames, 3, b.channels}),
                                      sums, grad_map});

    Expectations outs(out.elements());
    Expectations grad_maps(map.elements());
    Expectations line_sums(sums.elements());
    for (int64_t index = 0; index < kStripLines * b.channels; ++index) {
      const int64_t line = index / b.channels;
      const int64_t c = index % b.channels;
      const auto place = [&](const Tensor& tensor, int64_t pixel) {
        const auto first = static_cast<int64_t>(kSpans[2 * line]);
        return first * tensor.elements() / kStripFrames + pixel * b.channels + c;
      };
      Values x(static_cast<int64_t>(kSpans[2 * line + 1]) * b.frame_columns * b.height);
      for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = map[place(map, i)];
      Values numbers{bias[c], gain[c], b.has_slopes ? slopes[c] : 0.25};
      const Values y = b.forward(x, numbers);
      for (int64_t i = 0; i < std::ssize(y); ++i) outs[place(out, i)] = Expected::within(y[i], 8);

      const auto derivative = [&](double& changed) {
        constexpr double kStep = 1e-8;
        const double was = std::exchange(changed, changed + kStep);
        const Values moved = b.forward(x, numbers);
        changed = was;
        double sum = 0;
        for (int64_t i = 0; i < std::ssize(y); ++i)
          sum += (moved[i] - y[i]) / kStep * gradient[place(out, i)];
        return Expected{sum, 2e-5};
      };
      for (int64_t i = 0; i < std::ssize(x); ++i) grad_maps[place(map, i)] = derivative(x[i]);
      for (int64_t i = 0; i < 3; ++i)
        line_sums[(3 * line + i) * b.channels + c] = derivative(numbers[i]);
      // Nothing reads the gradient of a gain that is absent.
      if (!b.normalizes) line_sums[(3 * line + 1) * b.channels + c].error = kInfinity;
    }
    expect_close(out, outs);
    expect_close(grad_map, grad_maps);
    expect_close(sums, line_sums);
  }
}

/// The hidden states of one line in one direction. Each step's row has its gates' inputs.
std::vector<Values> reference_walk(const std::vector<Values>& steps, const Array& weights) {
  const int64_t units = weights.columns();
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  std::vector<Values> hiddens;
  Values cell(units);
  Values hidden(units);
  for (Values gates : steps) {
    for (int64_t i = 0; i < weights.elements(); ++i)
      gates[i / units] += weights[i] * hidden[i % units];
    for (int64_t u = 0; u < units; ++u) {
      cell[u] =
          sigmoid(gates[units + u]) * cell[u] + sigmoid(gates[u]) * std::tanh(gates[2 * units + u]);
      hidden[u] = sigmoid(gates[3 * units + u]) * std::tanh(cell[u]);
    }
    hiddens.push_back(hidden);
  }
  return hiddens;
}

TEST_P(OpTest, BidirectionalLstmAndItsBackward) {
  // In 16 bits, each step reads the rounded results of the one before.
  const double error = real() == kF32 ? 1e-5 : 1e-2;
  for (const int64_t units : {1, 19}) {
    const Shape gates{kStripFrames, 4 * units};
    const Shape states{kStripFrames, 2 * units};
    const ops::Strip strip{input(DType::kInt32, {kStripLines, 2}, kSpans), integers(kOwners)};
    std::array<std::array<Array, 3>, 2> arrays;
    std::array<ops::LstmDirection, 2> directions;
    for (const size_t d : {0, 1}) {
      arrays[d] = {input(real(), {4 * units, units}, draw({4 * units, units}, -0.4, 0.4)),
                   input(kF32, {4 * units}), variable(kF32, gates)};
      directions[d] = {arrays[d][0], arrays[d][1], arrays[d][2]};
    }
    const Array cells = output(kF32, states);
    const Array hidden = output(real(), states);
    const Array gradient = input(real(), states);
    const std::array<Tensor, 2> grad_gates{output(real(), gates), output(real(), gates)};
    run(ops::BidirectionalLstm{strip, directions, cells, hidden});
    run(ops::BidirectionalLstmBackward{strip, directions, cells, gradient, grad_gates});

    Expectations hiddens(states.elements());
    for (const int64_t d : {0, 1}) {
      Expectations gradients(gates.elements());
      for (int64_t line = 0; line < kStripLines; ++line) {
        const auto count = static_cast<int64_t>(kSpans[2 * line + 1]);
        const auto frame = [&](int64_t t) {
          return static_cast<int64_t>(kSpans[2 * line]) + (d == 0 ? t : count - 1 - t);
        };
        const auto state = [&](int64_t i) {
          return (2 * frame(i / units) + d) * units + i % units;
        };
        std::vector steps(count, arrays[d][1].values);
        for (int64_t i = 0; i < count * gates[1]; ++i)
          steps[i / gates[1]][i % gates[1]] +=
              arrays[d][2][frame(i / gates[1]) * gates[1] + i % gates[1]];
        const std::vector<Values> found = reference_walk(steps, arrays[d][0]);
        for (int64_t i = 0; i < count * units; ++i)
          hiddens[state(i)] = {found[i / units][i % units], error};
        for (int64_t i = 0; i < count * gates[1]; ++i) {
          std::vector<Values> nudged = steps;
          nudged[i / gates[1]][i % gates[1]] += 1e-7;
          const std::vector<Values> moved = reference_walk(nudged, arrays[d][0]);
          Expected& expected =
              gradients[frame(i / gates[1]) * gates[1] + i % gates[1]] = {0, error};
          for (int64_t j = 0; j < count * units; ++j)
            expected.value += (moved[j / units][j % units] - found[j / units][j % units]) / 1e-7 *
                              gradient[state(j)];
        }
      }
      expect_close(grad_gates[d], gradients);
    }
    expect_close(hidden, hiddens);
  }
}

TEST_P(OpTest, CtcSumsOverEveryAlignment) {
  constexpr int64_t kClasses = 3;
  constexpr int64_t kColumns = 4;
  // A repeat with one spare frame, no labels, and a line with no frame to spare.
  const std::vector<std::vector<int64_t>> texts{{1, 1, 2}, {}, {2, 1, 1}};
  Values logits = draw({kStripFrames, kColumns}, -3, 3);
  for (int64_t first = 0; first < std::ssize(logits); first += kColumns) {
    double sum = 0;
    for (int64_t c = 0; c < kClasses; ++c) sum += std::exp(logits[first + c]);
    for (int64_t c = 0; c < kClasses; ++c) logits[first + c] -= std::log(sum);
    logits[first + kClasses] = kNan;
  }
  const Array log_probs = input(kF32, {kStripFrames, kColumns}, logits);
  const Array weights = input(kF32, {kStripLines});
  ops::Ctc op{.log_probs = log_probs,
              .strip = {input(DType::kInt32, {kStripLines, 2}, kSpans), integers(kOwners)},
              .labels = input(DType::kInt32, {kStripLines, 3}, {1, 1, 2, -1, -1, -1, 2, 1, 1}),
              .lattice = output(kF32, {2, kStripFrames, 7}),
              .losses = output(kF32, {kStripLines}),
              .classes = kClasses};

  Expectations losses;
  Expectations gradients(log_probs.elements());
  for (int64_t line = 0; line < kStripLines; ++line) {
    const auto first = static_cast<int64_t>(kSpans[2 * line]);
    const auto frames = static_cast<int64_t>(kSpans[2 * line + 1]);
    double total = 0;
    std::map<int64_t, double> through;
    for (int64_t path = 0; path < std::lrint(std::pow(kClasses, frames)); ++path) {
      std::vector<int64_t> text;
      std::vector<int64_t> cells;
      double probability = 1;
      for (int64_t t = 0, rest = path, before = 0; t < frames; ++t, rest /= kClasses) {
        const int64_t c = rest % kClasses;
        if (std::exchange(before, c) != c && c != 0) text.push_back(c);
        probability *= std::exp(log_probs[cells.emplace_back((first + t) * kColumns + c)]);
      }
      if (text != texts[line]) continue;
      total += probability;
      for (const int64_t cell : cells) through[cell] += probability;
    }
    losses.push_back(Expected::within(-std::log(total), 20));
    for (int64_t cell = first * kColumns; cell < (first + frames) * kColumns; ++cell) {
      if (cell % kColumns == kClasses) continue;
      gradients[cell] =
          Expected::within(weights[line] * (std::exp(log_probs[cell]) - through[cell] / total), 20);
    }
  }
  run(op);
  expect_close(op.losses, losses);
  op.weights = weights;
  op.grad_logits = output(real(), log_probs.shape);
  run(op);
  expect_close(op.losses, losses);
  expect_close(op.grad_logits, gradients);
}

}  // namespace
}  // namespace limn::test
