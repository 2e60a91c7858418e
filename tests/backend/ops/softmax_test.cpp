#include <algorithm>
#include <numeric>
#include <set>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

using ops::kNone;

struct Logits {
  int64_t classes;
  int64_t columns;

  static constexpr int64_t kRows = 4;
  Shape shape() const { return {kRows, columns}; }

  /// The padding holds what would ruin any result that it entered. Row 1 is too large for a plain
  /// exponential, and row 2 has a class that cannot occur.
  Values dress(Values values) const {
    for (int64_t i = 0; i < kRows * columns; ++i) {
      if (i / columns == 1) values[i] += 128;
      if (i % columns >= classes) values[i] = i % 2 == 0 ? kNan : 1e30;
    }
    if (classes > 2) values[2 * columns + 1] = -kInfinity;
    return values;
  }

  Expectations log_probs(const Array& logits, int64_t row) const {
    const auto first = logits.values.begin() + row * columns;
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(first[c]);
    Expectations result;
    for (int64_t c = 0; c < classes; ++c) {
      const double log_prob = first[c] - std::log(sum);
      result.push_back(Expected::within(log_prob, 1 - log_prob));
    }
    return result;
  }
};

/// The last two need several warps, and the very last is NeuralTalk2's COCO vocabulary.
const std::vector<Logits> kLogits{{1, 1}, {5, 5}, {3, 8}, {37, 64}, {1099, 1101}, {9567, 9600}};

TEST_P(OpTest, SoftmaxCrossEntropyLeavesItsGradient) {
  for (const Logits& l : kLogits) {
    const float smoothing = l.classes == 5 || l.classes == 1099 ? 0.25F : 0;
    at_every_alignment([&] {
      Values values = l.dress(draw(l.shape(), -6, 6));
      std::fill_n(values.end() - l.columns, l.columns, kNan);
      const Array logits = variable(real(), l.shape(), values);
      const Array targets = integers({l.classes - 1.0, std::floor(l.classes / 2.0), 0, kNone});
      const Array weights = input(kF32, {4}, {0.25, -1.5, 1, 2});
      const Array losses = output(kF32, {4});
      run(ops::SoftmaxCrossEntropy{logits, targets, weights, losses, l.classes, smoothing});

      Expectations expected_losses(4);
      Expectations gradient(logits.elements());
      for (int64_t row = 0; row < 3; ++row) {
        const Expectations log_probs = l.log_probs(logits, row);
        const auto target = static_cast<int64_t>(targets[row]);
        expected_losses[row] = {-log_probs[target].value, log_probs[target].error};
        for (int64_t c = 0; c < l.classes; ++c) {
          const double share = weights[row] * std::exp(log_probs[c].value);
          Expected& element = gradient[row * l.columns + c];
          element = {share, share != 0 ? std::abs(share) * log_probs[c].error : 0};
          element.add(-weights[row] * smoothing / l.classes);
          if (c == target) element.add(-weights[row] * (1 - smoothing));
        }
      }
      expect_close(losses, expected_losses);
      expect_close(logits, gradient);
    });
  }
}

TEST_P(OpTest, SoftmaxCrossEntropyWithoutWeightsChangesNoLogit) {
  const Logits l{37, 40};
  Values values = l.dress(draw(l.shape(), -6, 6));
  values[2 * l.columns + 9] = kNan;
  const Array logits = input(real(), l.shape(), values);
  const Array losses = output(kF32, {4});
  run(ops::SoftmaxCrossEntropy{
      .logits = logits, .targets = integers({7, kNone, 0, 36}), .losses = losses, .classes = 37});
  const auto loss = [&](int64_t row, int64_t target) {
    const Expected log_prob = l.log_probs(logits, row)[target];
    return Expected{-log_prob.value, log_prob.error};
  };
  expect_close(losses, {loss(0, 7), {0}, {kNan}, loss(3, 36)});
}

TEST_P(OpTest, TopKGivesTiesToTheLowerIndex) {
  for (const Logits& l : kLogits) {
    for (const int64_t k : std::set<int64_t>{1, l.classes < 100 ? l.classes : 5}) {
      at_every_alignment([&] {
        // Whole numbers tie often, and both zeros are among them.
        Values values = draw(l.shape(), -6, 0.4);
        for (double& value : values) value = std::round(value);
        const Array logits = input(real(), l.shape(), l.dress(values));
        const Array indices = output(DType::kInt32, {4, k});
        const Array log_probs = output(kF32, {4, k});
        run(ops::TopK{logits, indices, log_probs, l.classes});

        Values best;
        Expectations best_log_probs;
        for (int64_t row = 0; row < 4; ++row) {
          const Expectations all = l.log_probs(logits, row);
          std::vector<bool> taken(l.classes);
          for (int64_t place = 0; place < k; ++place) {
            int64_t next = -1;
            for (int64_t c = 0; c < l.classes; ++c) {
              if (!taken[c] && (next < 0 || all[c].value > all[next].value)) next = c;
            }
            taken[next] = true;
            best.push_back(static_cast<double>(next));
            best_log_probs.push_back(all[next]);
          }
        }
        expect_equal(indices, best);
        expect_close(log_probs, best_log_probs);
      });
    }
  }
}

TEST_P(OpTest, TopKSortsAWholeLongRow) {
  constexpr int64_t kClasses = 601;
  const Array logits = input(real(), {1, 608});
  const Array indices = output(DType::kInt32, {1, kClasses});
  run(ops::TopK{logits, indices, output(kF32, {1, kClasses}), kClasses});
  std::vector<int64_t> order(kClasses);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t c) { return logits[c]; });
  expect_equal(indices, Values(order.begin(), order.end()));
}

TEST_P(OpTest, SampleTakesTheLargestWithGumbelNoise) {
  for (const Logits& l : kLogits) {
    const float temperature = l.classes % 3 == 1 ? 0.5F : 1.7F;
    at_every_alignment([&] {
      const Array logits = input(real(), l.shape(), l.dress(draw(l.shape(), -2, 2)));
      const Array key = integers({31, -5});
      const Array row_ids = integers({9, 1, 70000, 9});
      const Array indices = output(DType::kInt32, {4});
      const Array log_probs = output(kF32, {4});
      run(ops::Sample{logits, indices, log_probs, l.classes, temperature, {key, row_ids, 8}});

      Values chosen;
      Expectations chosen_log_probs;
      for (int64_t row = 0; row < 4; ++row) {
        Values scores;
        for (int64_t c = 0; c < l.classes; ++c) {
          const double noise = -std::log(-std::log(reference_uniform(key, 8, row_ids[row], c)));
          scores.push_back(logits[row * l.columns + c] / temperature + noise);
        }
        const int64_t best = std::ranges::max_element(scores) - scores.begin();
        chosen.push_back(static_cast<double>(best));
        chosen_log_probs.push_back(l.log_probs(logits, row)[best]);
      }
      expect_equal(indices, chosen);
      expect_close(log_probs, chosen_log_probs);
    });
  }
}

TEST_P(OpTest, RowsOfNansStillGiveValidClasses) {
  const Array logits = input(real(), {2, 16}, Values(32, kNan));
  const Array top = output(DType::kInt32, {2, 11});
  const Array drawn = output(DType::kInt32, {2});
  run(ops::TopK{logits, top, output(kF32, {2, 11}), 11});
  run(ops::Sample{logits, drawn, output(kF32, {2}), 11, 1, {integers({1, 2}), integers({0, 1})}});
  const auto all_valid = ::testing::Each(AllOf(::testing::Ge(0), ::testing::Lt(11)));
  EXPECT_THAT(read(top), all_valid);
  EXPECT_THAT(read(drawn), all_valid);
}

TEST_P(OpTest, MixLogProbsAveragesProbabilities) {
  for (const Logits& l : kLogits) {
    at_every_alignment([&] {
      const Array first = input(real(), l.shape(), l.dress(draw(l.shape(), -6, 6)));
      const Array second = input(real(), l.shape(), l.dress(draw(l.shape(), -6, 6)));
      const Array out = output(kF32, l.shape());
      run(ops::MixLogProbs{first, out, l.classes, 0.25F});
      run(ops::MixLogProbs{second, out, l.classes, 0.75F, true});
      for (int64_t row = 0; row < 4; ++row) {
        Expectations mixed = l.log_probs(first, row);
        const Expectations other = l.log_probs(second, row);
        for (int64_t c = 0; c < l.classes; ++c) {
          const double mean =
              std::log(0.25 * std::exp(mixed[c].value) + 0.75 * std::exp(other[c].value));
          mixed[c] = Expected::within(mean, 2 - mean);
        }
        expect_close(out.reshape({out.elements()}).slice(row * l.columns, l.classes), mixed);
      }
    });
  }
}

TEST_P(OpTest, NormalizedLogitsAreTakenAsTheyAre) {
  const Array logits = input(kF32, {1, 4}, {-kInfinity, -3, -kInfinity, 0});
  const Array top = output(kF32, {1, 2});
  const Array drawn = output(kF32, {1});
  run(ops::TopK{logits, output(DType::kInt32, {1, 2}), top, 3, true});
  run(ops::Sample{
      logits, output(DType::kInt32, {1}), drawn, 3, 1, {integers({1, 2}), integers({0})}, true});
  expect_equal(top, {-3, -kInfinity});
  expect_equal(drawn, {-3});
}

TEST_P(OpTest, BanWordsBansTheWordAndWhatWouldRepeatATrigram) {
  constexpr double kOut = -kInfinity;
  const Array log_probs = variable(kF32, {3, 4}, Values(12, -1));
  const Array history =
      input(DType::kInt32, {3, 8},
            {0, 1, 2, 0, 1, 0, 0, 1, /**/ 2, 2, 2, 2, 2, 2, 2, 2, /**/ 0, 1, 0, 1, 0, 1, 1, 2});
  run(ops::BanWords{log_probs, history});
  expect_equal(log_probs, {kOut, -1, kOut, -1, -1, -1, kOut, -1, -1, -1, -1, -1});

  const Array short_of_three = variable(kF32, {1, 3}, {-1, -1, -1});
  run(ops::BanWords{short_of_three, input(DType::kInt32, {1, 2}, {0, 0}), 2});
  expect_equal(short_of_three, {-1, -1, kOut});
}

/// A class stays if those that are likelier than it are too few, and hold too little.
Values reference_likeliest(const Values& row, const ops::TopKTopPFilter& op) {
  const auto mass_above = [&](double least, const Values& of) {
    double mass = 0;
    for (const double value : of) mass += value > least ? std::exp(value / op.temperature) : 0;
    return mass;
  };
  Values top = row;
  for (double& value : top) {
    if (std::ranges::count_if(row, [&](double other) { return other > value; }) >= op.count)
      value = -kInfinity;
  }
  Values kept = top;
  const double wanted = op.mass * mass_above(-kInfinity, top);
  for (double& value : kept) {
    if (op.mass < 1 && mass_above(value, top) >= wanted) value = -kInfinity;
  }
  return kept;
}

TEST_P(OpTest, TopKTopPFilterKeepsEqualsTogether) {
  for (const int64_t classes : {1, 6, 300}) {
    for (const int64_t count : std::set<int64_t>{1, (classes + 1) / 2, classes}) {
      for (const float mass : {1.0F, 0.83F, 1e-6F}) {
        Values values = draw({classes + 2}, -9, 0);
        for (double& value : values) value = std::round(4 * value) / 4;
        values[classes] = 5;
        if (classes > 1) values[1] = -kInfinity;
        const Array log_probs = variable(kF32, {1, classes + 2}, values);
        const ops::TopKTopPFilter op{log_probs, classes, count, mass, 1.5F};
        run(op);
        values.resize(classes);
        expect_equal(log_probs.reshape({classes + 2}).slice(0, classes),
                     reference_likeliest(values, op));
      }
    }
  }
}

}  // namespace
}  // namespace limn::test
