#include <numeric>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

using ops::kNone;

struct Layout {
  int64_t rows, groups, kv_length, heads, size;
  bool listed = false;  ///< With `groups` and `causal_positions`.
  bool additive = false;
  int64_t sharing = 1;  ///< How many of the queries' heads read one of the keys'.

  int64_t width() const { return heads * size; }
  int64_t kv_width() const { return width() / sharing; }
};

/// These have heads of less than a pack, of whole packs and of several panels, and more key
/// positions than a warp has lanes.
const std::vector<Layout> kLayouts{{1, 1, 1, 1, 1},
                                   {6, 2, 5, 3, 8},
                                   {4, 1, 70, 1, 3},
                                   {15, 3, 4, 2, 5, true},
                                   {7, 4, 2, 1, 80, true},
                                   {4, 2, 35, 1, 8, false, true},
                                   {9, 3, 3, 1, 19, true, true},
                                   {4, 2, 5, 6, 8, false, false, 3},
                                   {27, 2, 19, 4, 3, true, false, 2}};

/// Calls its visitor for each column of each position that a row sees.
class Reference {
 public:
  struct Term {
    int64_t in_rows, in_kv, weight, column;
  };

  template <class Visit>
  void for_each_term(const Visit& visit) const {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t group =
          groups ? static_cast<int64_t>(groups[row]) : row / (layout.rows / layout.groups);
      const double seen =
          causal_positions ? causal_positions[row] + 1 : static_cast<double>(layout.kv_length);
      for (int64_t position = 0; group != kNone && position < seen; ++position) {
        for (int64_t c = 0; c < layout.width(); ++c) {
          visit(Term{row * layout.width() + c,
                     (group * layout.kv_length + position) * layout.kv_width() +
                         c / layout.size / layout.sharing * layout.size + c % layout.size,
                     (row * layout.heads + c / layout.size) * layout.kv_length + position, c});
        }
      }
    }
  }

  double tanh_value(const Term& t) const { return std::tanh(queries[t.in_rows] + keys[t.in_kv]); }
  double scale() const { return 1 / std::sqrt(layout.size); }

  Values weights() const {
    Values scores(layout.rows * layout.heads * layout.kv_length, -kInfinity);
    for_each_term([&](const Term& t) {
      if (t.column % layout.size == 0) scores[t.weight] = 0;
      scores[t.weight] +=
          scorer ? scorer[t.column] * tanh_value(t) : scale() * queries[t.in_rows] * keys[t.in_kv];
    });
    for (auto line = scores.begin(); line != scores.end(); line += layout.kv_length) {
      std::for_each_n(line, layout.kv_length, [](double& score) { score = std::exp(score); });
      const double sum = std::accumulate(line, line + layout.kv_length, 0.0);
      if (sum > 0) std::for_each_n(line, layout.kv_length, [&](double& score) { score /= sum; });
    }
    return scores;
  }

  ops::AttentionInputs inputs() const {
    return {queries, keys, values, groups, causal_positions, scorer, layout.heads};
  }

  Layout layout;
  Array queries, keys, values, groups, causal_positions, scorer;
};

/// For sums of terms that are about 1 in all, and have been through a softmax.
Expectations near(const Values& values) {
  Expectations expected;
  for (const double value : values)
    expected.push_back(Expected::within(value, 2 + std::abs(value)));
  return expected;
}

TEST_P(OpTest, AttentionAndItsBackward) {
  for (const Layout& l : kLayouts) {
    at_every_alignment([&] {
      const Shape by_row{l.rows, l.width()};
      const Shape memory{l.groups, l.kv_length, l.kv_width()};
      const Shape lines{l.rows, l.heads, l.kv_length};
      Reference r{l, input(real(), by_row), input(real(), memory), input(real(), memory)};
      if (l.additive) r.scorer = input(kF32, {l.width()});
      if (l.listed) {
        // The last group has no rows, and one row has no group.
        Values groups = draw({l.rows}, 0, l.groups - 1);
        groups[2] = kNone;
        r.groups = integers(groups);
        r.causal_positions = integers(draw({l.rows}, 0, l.kv_length));
      }
      const Array weights = output(kF32, lines);
      const Array out = output(real(), by_row);
      run(ops::Attention{r.inputs(), weights, out});

      const Values w = r.weights();
      Values mixed(by_row.elements());
      r.for_each_term([&](const auto& t) { mixed[t.in_rows] += w[t.weight] * r.values[t.in_kv]; });
      expect_close(weights, near(w));
      expect_close(out, near(mixed));
      const Array alone = output(real(), by_row);
      run(ops::Attention{.in = r.inputs(), .out = alone});
      expect_equal(alone, read(out));

      const Array dy = input(real(), by_row);
      const ops::AttentionBackward back{r.inputs(),
                                        input(kF32, lines, w),
                                        dy,
                                        output(kF32, lines),
                                        output(real(), by_row),
                                        output(real(), memory),
                                        output(real(), memory),
                                        l.additive ? output(kF32, by_row) : Array()};
      run(back);

      // A score moves the result towards its position's values, by its weight.
      Values scores(w.size());
      r.for_each_term([&](const auto& t) {
        scores[t.weight] += w[t.weight] * dy[t.in_rows] * (r.values[t.in_kv] - mixed[t.in_rows]);
      });
      Values queries(mixed.size()), scorer(mixed.size()), keys(memory.elements()),
          values(keys.size());
      r.for_each_term([&](const auto& t) {
        const double score = scores[t.weight];
        const double slope =
            l.additive ? r.scorer[t.column] * (1 - std::pow(r.tanh_value(t), 2)) : 0;
        queries[t.in_rows] += score * (l.additive ? slope : r.scale() * r.keys[t.in_kv]);
        keys[t.in_kv] += score * (l.additive ? slope : r.scale() * r.queries[t.in_rows]);
        values[t.in_kv] += w[t.weight] * dy[t.in_rows];
        scorer[t.in_rows] += score * r.tanh_value(t);
      });
      expect_close(back.grad_queries, near(queries));
      expect_close(back.grad_keys, near(keys));
      expect_close(back.grad_values, near(values));
      if (l.additive) expect_close(back.grad_scorer, near(scorer));
    });
  }
}

TEST_P(OpTest, AttentionFindsACachesSlotsAndSkipsTheMaskedOnes) {
  for (const Layout& l : kLayouts) {
    at_every_alignment([&] {
      const Shape by_row{l.rows, l.width()};
      const Shape memory{l.groups, l.kv_length, l.kv_width()};
      Reference r{l, input(real(), by_row), input(real(), memory), input(real(), memory)};
      if (l.additive) r.scorer = input(kF32, {l.width()});
      if (l.listed) r.groups = integers(draw({l.rows}, 0, l.groups));

      // The slots are in reverse order. Each group has a masked position first, and last a spare
      // one whose slot is out of range.
      const int64_t count = l.groups * l.kv_length;
      const auto reversed = [&](const Array& rows) {
        Values values;
        for (int64_t i = count; i-- > 0;)
          std::copy_n(&rows.values[i * l.kv_width()], l.kv_width(), std::back_inserter(values));
        return input(real(), {count, l.kv_width()}, values);
      };
      Values slots;
      for (int64_t i = 0; i < count; ++i) {
        if (i % l.kv_length == 0) slots.push_back(kNone);
        slots.push_back(static_cast<double>(count - 1 - i));
        if ((i + 1) % l.kv_length == 0) slots.push_back(1e9);
      }
      ops::Attention cached{.in = r.inputs(), .out = output(real(), by_row)};
      cached.in.keys = reversed(r.keys);
      cached.in.values = reversed(r.values);
      cached.in.slots = input(DType::kInt32, {l.groups, l.kv_length + 2}, slots);
      cached.in.filled = l.kv_length + 1;
      run(cached);

      const Values w = r.weights();
      Values mixed(by_row.elements());
      r.for_each_term([&](const auto& t) { mixed[t.in_rows] += w[t.weight] * r.values[t.in_kv]; });
      expect_close(cached.out, near(mixed));
    });
  }
}

TEST_P(OpTest, AttentionTakesScoresTooLargeForAPlainExponential) {
  const Array keys = input(real(), {1, 3, 1}, {-16, 16, 16});
  const Array values = input(real(), {1, 3, 1}, {100, 1, 3});
  const Array out = output(real(), {1, 1});
  run(ops::Attention{{input(real(), {1, 1}, {16}), keys, values}, output(kF32, {1, 1, 3}), out});
  expect_close(out, near({2}));
}

}  // namespace
}  // namespace limn::test
