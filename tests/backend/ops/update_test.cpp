#include <algorithm>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

using ops::Optimizer;

TEST_P(OpTest, SumSquares) {
  for (const int64_t count : {1, 3, 1030, 20011}) {
    for (const bool add : {false, true}) {
      at_every_alignment([&] {
        const Array in = input(kF32, {count});
        const Array out = output(kF32, {1}, add);
        run(ops::SumSquares{.in = in, .out = out, .add = add});
        Expectations sum = start_sums(out, add);
        for (const double value : in.values) sum[0].add(value * value);
        expect_close(out, sum);
      });
    }
  }
}

TEST_P(OpTest, SumSquaresShowsOneBadValue) {
  for (const double bad : {kNan, kInfinity}) {
    Values values = draw({9001});
    values.back() = bad;
    const Array out = output(kF32, {1});
    run(ops::SumSquares{.in = input(kF32, {9001}, values), .out = out});
    expect_equal(out, {bad});
  }
}

struct State {
  double weight, momentum, squares;
};

/// The step that the tests take.
constexpr double kGradientLength = 8;
constexpr double kPlainRate = 0.25;

State reference_update(const ops::UpdateRule& rule, double rate, double gradient, State s) {
  const bool decoupled = rule.optimizer == Optimizer::kAdamW;
  if (rule.max_norm > 0) gradient *= std::min(1.0, rule.max_norm / kGradientLength);
  if (s.weight != 0) gradient += s.weight > 0 ? rule.l1_decay : -rule.l1_decay;
  if (!decoupled) gradient += rule.weight_decay * s.weight;
  if (decoupled) s.weight -= kPlainRate * rule.weight_decay * s.weight;
  const double g = std::clamp<double>(gradient, -rule.clip, rule.clip);
  const auto blend = [](double old, double fresh, double keep) {
    return fresh + keep * (old - fresh);
  };
  const auto scaled = [&](double direction, double momentum, double squares) {
    return State{s.weight - rate * direction / (std::sqrt(squares) + rule.epsilon), momentum,
                 squares};
  };
  switch (rule.optimizer) {
    case Optimizer::kSgd:
      return {s.weight - rate * g};
    case Optimizer::kSgdMomentum: {
      const double velocity = rule.alpha * s.momentum + rate * g;
      return {s.weight - velocity, velocity};
    }
    case Optimizer::kSgdNesterov: {
      const double velocity = rule.alpha * s.momentum - rate * g;
      return {s.weight + rule.alpha * velocity - rate * g, velocity};
    }
    case Optimizer::kAdagrad:
      return scaled(g, 0, s.squares + g * g);
    case Optimizer::kRmsprop:
      return scaled(g, 0, blend(s.squares, g * g, rule.alpha));
    case Optimizer::kAdam:
    case Optimizer::kAdamW:
      break;
  }
  const double mean = blend(s.momentum, g, rule.alpha);
  return scaled(mean, mean, blend(s.squares, g * g, rule.beta));
}

ops::UpdateRule rule_for(Optimizer optimizer) {
  return {optimizer, 0.8F, 0.95F, 0.01F, 0.125F, 0.6F};
}

TEST_P(OpTest, OptimizerStep) {
  std::vector<ops::UpdateRule> rules;
  for (const Optimizer optimizer :
       {Optimizer::kSgd, Optimizer::kSgdMomentum, Optimizer::kSgdNesterov, Optimizer::kAdagrad,
        Optimizer::kRmsprop, Optimizer::kAdam, Optimizer::kAdamW}) {
    rules.push_back(rule_for(optimizer));
  }
  for (const float max_norm : {4.0F, 16.0F}) {
    rules.push_back(rule_for(max_norm < kGradientLength ? Optimizer::kAdamW : Optimizer::kSgd));
    rules.back().max_norm = max_norm;
    rules.back().l1_decay = 0.0625F;
  }
  for (const ops::UpdateRule& rule : rules) {
    SCOPED_TRACE(&rule - rules.data());
    for (const Shape& flat : {Shape{1}, Shape{1031}}) {
      at_every_alignment([&] {
        Values start = draw(flat);
        if (flat[0] > 1) start.back() = 0;
        const Array w = variable(kF32, flat, start);
        const Array g = input(kF32, flat);
        const Array m = rule.uses_momentum() ? variable(kF32, flat) : Array();
        const Array v = rule.uses_squares() ? variable(kF32, flat, draw(flat, 0.1, 1)) : Array();
        const Array rounded = real() != kF32 ? output(real(), flat) : Array();
        const Array rate = input(kF32, {1}, {0.1});
        run(ops::OptimizerStep{w, g, m, v, rounded, rate,
                               input(kF32, {1}, {kGradientLength * kGradientLength}), rule,
                               input(kF32, {1}, {kPlainRate})});

        Expectations weights, momentum, squares;
        for (int64_t i = 0; i < flat[0]; ++i) {
          const State next =
              reference_update(rule, rate[0], g[i], {w[i], m ? m[i] : 0, v ? v[i] : 0});
          weights.push_back(Expected::within(next.weight, 1));
          momentum.push_back(Expected::within(next.momentum, 1));
          squares.push_back(Expected::within(next.squares, 1));
        }
        expect_close(w, weights);
        if (m) expect_close(m, momentum);
        if (v) expect_close(v, squares);
        if (rounded) expect_equal(rounded, read(w));
      });
    }
  }
}

TEST_P(OpTest, OptimizerStepUndoesALossScaleBeforeItClips) {
  ops::UpdateRule rule = rule_for(Optimizer::kAdam);
  rule.max_norm = 4;
  const Shape flat{37};
  const Values start = draw(flat);
  const Values gradient = draw(flat);
  const auto updated = [&](double scale) {
    Values scaled = gradient;
    for (double& value : scaled) value *= scale;
    const Array weights = variable(kF32, flat, start);
    const auto zeros = [&] { return variable(kF32, flat, Values(flat[0])); };
    const Array momentum = zeros();
    run(ops::OptimizerStep{weights,
                           input(kF32, flat, scaled),
                           momentum,
                           zeros(),
                           {},
                           input(kF32, {1}, {0.1}),
                           input(kF32, {1}, {std::pow(scale * kGradientLength, 2)}),
                           rule,
                           {},
                           scale != 1 ? input(kF32, {1}, {scale}) : Array()});
    return std::pair(read(weights), read(momentum));
  };
  EXPECT_EQ(updated(1024), updated(1));
}

TEST_P(OpTest, TheLossScaleHalvesAfterAnOverflowAndDoublesAfterGoodSteps) {
  const Array state = variable(kF32, {3}, {2, 0, 0});
  for (const auto& [guard, after] : std::vector<std::pair<double, Values>>{{5, {2, 1, 2}},
                                                                           {5, {4, 0, 2}},
                                                                           {0, {4, 1, 4}},
                                                                           {kInfinity, {2, 0, 4}},
                                                                           {kNan, {1, 0, 2}},
                                                                           {kNan, {1, 0, 1}}}) {
    run(ops::UpdateLossScale{state, input(kF32, {1}, {guard}), 2});
    expect_equal(state, after);
  }
}

TEST_P(OpTest, OptimizerStepChangesNothingUnlessItsGuardIsFinite) {
  for (const double guard : {kNan, kInfinity, -kInfinity}) {
    // `run` fails if any input changes.
    const Shape flat{37};
    const Array weights = input(kF32, flat);
    run(ops::OptimizerStep{weights, input(kF32, flat), input(kF32, flat), input(kF32, flat),
                           real() != kF32 ? input(real(), flat) : Array(), input(kF32, {1}, {0.1}),
                           input(kF32, {1}, {guard}), rule_for(Optimizer::kAdam)});
    expect_equal(weights, weights.values);
  }
}

}  // namespace
}  // namespace limn::test
