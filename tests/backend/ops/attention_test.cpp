#include <array>
#include <numeric>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

using ops::kNone;

enum class Mask : uint8_t { kOpen, kListed, kCausal, kPadded, kCausalAndPadded };

struct Layout {
  int64_t rows, groups, kv_length, heads, size;
  Mask mask = Mask::kOpen;
  int64_t sharing = 1;  ///< How many of the queries' heads read one of the keys'.

  int64_t width() const { return heads * size; }
  int64_t kv_width() const { return width() / sharing; }
  Shape by_row() const { return {rows, width()}; }
  Shape memory() const { return {groups, kv_length, kv_width()}; }
  bool is_causal() const { return mask == Mask::kCausal || mask == Mask::kCausalAndPadded; }
  /// cuDNN may run these, and rounds their weights to the real type.
  bool suits_cudnn() const { return mask != Mask::kListed && size % 8 == 0; }
};

/// These have heads of less than a pack and of more than a tile, and several tiles of queries and
/// of keys. The last three suit the CPU's kernel for sentences.
const std::vector<Layout> kLayouts{{1, 1, 1, 1, 1},
                                   {6, 2, 5, 3, 8},
                                   {4, 1, 70, 1, 3},
                                   {15, 3, 4, 2, 5, Mask::kListed},
                                   {7, 4, 2, 1, 80, Mask::kListed},
                                   {4, 2, 5, 6, 3, Mask::kPadded, 3},
                                   {47, 2, 19, 4, 3, Mask::kListed, 2},
                                   {67, 1, 67, 1, 2, Mask::kCausal},
                                   {14, 2, 7, 4, 8, Mask::kCausalAndPadded, 2},
                                   {2, 2, 17, 1, 32, Mask::kPadded},
                                   {14, 2, 7, 2, 16, Mask::kCausalAndPadded},
                                   {21, 3, 18, 1, 16, Mask::kListed}};

/// Attention in double precision, as a sum over each column of each position that a row sees.
class Reference {
 public:
  struct Term {
    int64_t in_rows, in_kv, weight, column;
  };

  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const int64_t run = layout.rows / layout.groups;
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t group = groups ? static_cast<int64_t>(groups[row]) : row / run;
      if (group == kNone) continue;
      double seen = lengths ? lengths[group] : static_cast<double>(layout.kv_length);
      if (causal_positions) seen = causal_positions[row] + 1;
      if (layout.is_causal()) seen = std::min<double>(seen, row % run + 1);
      for (int64_t position = 0; position < seen; ++position) {
        for (int64_t c = 0; c < layout.width(); ++c) {
          visit(Term{row * layout.width() + c,
                     (group * layout.kv_length + position) * layout.kv_width() +
                         c / layout.size / layout.sharing * layout.size + c % layout.size,
                     (row * layout.heads + c / layout.size) * layout.kv_length + position, c});
        }
      }
    }
  }

  double scale() const { return 1 / std::sqrt(layout.size); }

  Values weights() const {
    Values scores(layout.rows * layout.heads * layout.kv_length, -kInfinity);
    for_each_term([&](const Term& t) {
      if (t.column % layout.size == 0) scores[t.weight] = 0;
      scores[t.weight] += scale() * queries[t.in_rows] * keys[t.in_kv];
    });
    for (auto line = scores.begin(); line != scores.end(); line += layout.kv_length) {
      std::for_each_n(line, layout.kv_length, [](double& score) { score = std::exp(score); });
      const double sum = std::accumulate(line, line + layout.kv_length, 0.0);
      if (sum > 0) std::for_each_n(line, layout.kv_length, [&](double& score) { score /= sum; });
    }
    return scores;
  }

  Values mixed() const {
    const Values w = weights();
    Values sums(layout.by_row().elements());
    for_each_term([&](const Term& t) { sums[t.in_rows] += w[t.weight] * values[t.in_kv]; });
    return sums;
  }

  ops::AttentionInputs inputs() const {
    return {queries, keys, values, layout.heads, groups, causal_positions, layout.is_causal(),
            lengths};
  }

  Layout layout;
  Array queries, keys, values, groups, causal_positions, lengths;
};

/// For sums of terms that are about 1 in all, and have been through a softmax.
Expectations near(const Values& values) {
  Expectations expected;
  for (const double value : values)
    expected.push_back(Expected::within(value, 2 + std::abs(value)));
  return expected;
}

/// Sums whose terms may each have been rounded to a type.
struct RoundedSums {
  RoundedSums(int64_t count, DType rounded_to)
      : values(count), magnitudes(count), type(rounded_to) {}

  void add(int64_t i, double term) {
    values[i] += term;
    magnitudes[i] += std::abs(term);
  }

  Expectations expected() const {
    Expectations all = near(values);
    for (size_t i = 0; i < all.size(); ++i) {
      // A weight is rounded, and with grouped heads so is each head's sum.
      Expected rounding{magnitudes[i]};
      rounding.may_round_to(type);
      rounding.may_round_to(type);
      all[i].error += rounding.error;
    }
    return all;
  }

  Values values;
  Values magnitudes;
  DType type;
};

TEST_P(OpTest, AttentionAndItsBackward) {
  std::vector<Layout> layouts = kLayouts;
  // Only a card runs cuDNN's own kernels, so it also gets a ViT's and SmolVLM's sizes.
  if (GetParam().backend == "gpu") {
    layouts.push_back({257, 1, 257, 1, 64});
    layouts.push_back({144, 2, 72, 6, 64, Mask::kCausalAndPadded, 3});
  }
  for (const Layout& l : layouts) {
    const auto check = [&](bool in_columns) {
      const auto place = [&](const Array& array, bool writable = false) {
        return in_columns ? strided(array, writable) : array;
      };
      Reference r{l, place(input(real(), l.by_row())), place(input(real(), l.memory())),
                  place(input(real(), l.memory()))};
      if (l.mask == Mask::kPadded || l.mask == Mask::kCausalAndPadded)
        r.lengths = integers({3, static_cast<double>(l.kv_length)});
      if (l.mask == Mask::kListed) {
        // The last group has no rows, and one row has no group.
        Values groups = draw({l.rows}, 0, l.groups - 1);
        groups[2] = kNone;
        r.groups = integers(groups);
        r.causal_positions = integers(draw({l.rows}, 0, l.kv_length));
      }
      const DType rounding = l.suits_cudnn() ? real() : kF32;
      const Values w = r.weights();
      RoundedSums mixed(l.by_row().elements(), rounding);
      r.for_each_term(
          [&](const auto& t) { mixed.add(t.in_rows, w[t.weight] * r.values[t.in_kv]); });

      const Array out = output(real(), l.by_row());
      const Array weights = output(kF32, {l.rows, l.heads, l.kv_length});
      run(ops::Attention{.in = r.inputs(), .out = out, .weights = weights});
      expect_close(weights, near(w));
      expect_close(out, near(mixed.values));
      const Array statistics = output(kF32, {l.rows, l.heads});
      run(ops::Attention{r.inputs(), out, statistics});
      expect_close(out, mixed.expected());

      const Values y = read(out);
      const Array dy = input(real(), l.by_row());
      const ops::AttentionBackward back{r.inputs(),
                                        out,
                                        statistics,
                                        dy,
                                        place(output(real(), l.by_row()), true),
                                        place(output(real(), l.memory()), true),
                                        place(output(real(), l.memory()), true)};
      run(back);

      // A score moves the result towards its position's values, by its weight.
      Values scores(w.size());
      r.for_each_term([&](const auto& t) {
        scores[t.weight] += w[t.weight] * dy[t.in_rows] * (r.values[t.in_kv] - y[t.in_rows]);
      });
      RoundedSums queries(y.size(), rounding), keys(l.memory().elements(), rounding), values = keys;
      r.for_each_term([&](const auto& t) {
        queries.add(t.in_rows, scores[t.weight] * r.scale() * r.keys[t.in_kv]);
        keys.add(t.in_kv, scores[t.weight] * r.scale() * r.queries[t.in_rows]);
        values.add(t.in_kv, w[t.weight] * dy[t.in_rows]);
      });
      expect_close(back.grad_queries, queries.expected());
      expect_close(back.grad_keys, keys.expected());
      expect_close(back.grad_values, values.expected());
    };
    check(true);
    if (l.rows < 20) at_every_alignment([&] { check(false); });
  }
}

TEST_P(OpTest, AttentionFindsACachesSlotsAndSkipsTheMaskedOnes) {
  for (Layout l : kLayouts) {
    if (l.mask != Mask::kListed) l.mask = Mask::kOpen;
    Reference r{l, input(real(), l.by_row()), input(real(), l.memory()), input(real(), l.memory())};
    if (l.mask == Mask::kListed) r.groups = integers(draw({l.rows}, 0, l.groups));

    // The slots are in reverse order. Each group has a masked position first, and last a spare
    // one whose slot is out of range.
    const int64_t count = l.groups * l.kv_length;
    const auto reversed = [&](const Array& rows) {
      Values values;
      for (int64_t i = count; i-- > 0;)
        std::copy_n(&rows.values[i * l.kv_width()], l.kv_width(), std::back_inserter(values));
      return strided(input(real(), {count, l.kv_width()}, values));
    };
    Values slots;
    for (int64_t i = 0; i < count; ++i) {
      if (i % l.kv_length == 0) slots.push_back(kNone);
      slots.push_back(static_cast<double>(count - 1 - i));
      if ((i + 1) % l.kv_length == 0) slots.push_back(1e9);
    }
    ops::Attention cached{.in = r.inputs(), .out = output(real(), l.by_row())};
    cached.in.keys = reversed(r.keys);
    cached.in.values = reversed(r.values);
    cached.in.slots = input(DType::kInt32, {l.groups, l.kv_length + 2}, slots);
    cached.in.filled = l.kv_length + 1;
    run(cached);
    expect_close(cached.out, near(r.mixed()));
  }
}

TEST_P(OpTest, AttentionTakesScoresTooLargeForAPlainExponential) {
  const Array keys = input(real(), {1, 3, 1}, {-16, 16, 16});
  const Array values = input(real(), {1, 3, 1}, {100, 1, 3});
  const Array out = output(real(), {1, 1});
  run(ops::Attention{{input(real(), {1, 1}, {16}), keys, values}, out});
  expect_close(out, near({2}));
}

class IntegerAttentionTest : public OpTest {};

TEST_P(IntegerAttentionTest, IsWithinItsRounding) {
  // These have partial tiles and panels, an odd head and an odd number of keys, and grouped heads.
  for (const Layout& l : std::vector<Layout>{
           {70, 2, 35, 2, 7}, {33, 1, 130, 1, 72}, {32, 1, 1, 4, 16, Mask::kOpen, 2}}) {
    const Reference r{l, strided(input(kF32, l.by_row(), draw(l.by_row(), -4, 4))),
                      strided(input(kF32, l.memory())), strided(input(kF32, l.memory()))};
    const Array out = output(kF32, l.by_row());
    run(ops::Attention{.in = r.inputs(), .out = out, .may_quantize = true});
    // A value is off by 2^-12 at most, and a score by about as much.
    Expectations expected;
    for (const double value : r.mixed()) expected.push_back({value, 0x1p-10});
    expect_close(out, expected);
    const Values rounded = read(out);
    run(ops::Attention{.in = r.inputs(), .out = out});
    EXPECT_NE(read(out), rounded);
  }
}

TEST_P(IntegerAttentionTest, DoesNotOverflowWhenEveryTermIsLargestAndKeepsANan) {
  const Layout l{32, 1, 1024, 1, 64};
  const Array keys = input(kF32, l.memory(), Values(l.memory().elements(), -5));
  Values queries(l.by_row().elements(), -5);
  queries.back() = kNan;
  const Array out = output(kF32, l.by_row());
  run(ops::Attention{
      .in = {input(kF32, l.by_row(), queries), keys, keys}, .out = out, .may_quantize = true});
  Expectations expected(out.elements(), {-5, 5 * 0x1p-10});
  std::fill(expected.end() - l.size, expected.end(), Expected{kNan});
  expect_close(out, expected);
}

INSTANTIATE_TEST_SUITE_P(On, IntegerAttentionTest, ::testing::ValuesIn(cpus_in_fp32()),
                         [](const auto& instance) { return instance.param.backend; });

TEST_P(OpTest, AdditiveAttentionAndItsBackward) {
  for (const auto& [rows, cells, width] :
       {std::array<int64_t, 3>{3, 1, 1}, {4, 35, 8}, {9, 3, 19}, {3, 2, 300}}) {
    at_every_alignment([&, rows = rows, cells = cells, width = width] {
      // The last group has no rows, and one row has no group.
      Values some_groups = draw({rows}, 0, 2);
      some_groups[1] = kNone;
      const Shape grid{3, cells, width};
      const Reference r{{rows, 3, cells, 1, width, Mask::kListed},
                        input(real(), {rows, width}),
                        input(real(), grid),
                        input(real(), grid),
                        integers(some_groups)};
      const Array scorer =
          input(kF32, {width}, draw({width}, -2 / std::sqrt(width), 2 / std::sqrt(width)));
      const auto tanh_of = [&](const Reference::Term& t) {
        return std::tanh(r.queries[t.in_rows] + r.keys[t.in_kv]);
      };
      Values w(rows * cells), sums(rows), mixed(rows * width);
      r.for_each_term([&](const auto& t) { w[t.weight] += scorer[t.column] * tanh_of(t); });
      for (int64_t i = 0; i < rows * cells; ++i) sums[i / cells] += w[i] = std::exp(w[i]);
      for (int64_t i = 0; i < rows * cells; ++i) w[i] = i / cells == 1 ? 0 : w[i] / sums[i / cells];
      r.for_each_term([&](const auto& t) { mixed[t.in_rows] += w[t.weight] * r.values[t.in_kv]; });

      const ops::AdditiveAttentionInputs in{r.queries, r.keys, r.values, r.groups, scorer};
      const ops::AdditiveAttention forward{in, output(kF32, {rows, cells}),
                                           strided(output(real(), {rows, width}), true)};
      run(forward);
      expect_close(forward.weights, near(w));
      expect_close(forward.out, near(mixed));

      const Array dy = strided(input(real(), {rows, width}));
      const ops::AdditiveAttentionBackward each_step{
          in, forward.weights, dy, output(kF32, {rows, cells}), output(real(), {rows, width})};
      run(each_step);
      const ops::AdditiveAttentionBackwardKeys once{in,
                                                    forward.weights,
                                                    dy,
                                                    each_step.grad_scores,
                                                    output(real(), grid),
                                                    output(real(), grid),
                                                    output(kF32, grid)};
      run(once);
      Values scores(w.size()), queries(mixed.size()), keys(grid.elements()), values(keys.size()),
          of_scorer(keys.size());
      r.for_each_term([&](const auto& t) {
        scores[t.weight] += w[t.weight] * dy[t.in_rows] * (r.values[t.in_kv] - mixed[t.in_rows]);
      });
      r.for_each_term([&](const auto& t) {
        const double term = scores[t.weight] * scorer[t.column] * (1 - std::pow(tanh_of(t), 2));
        queries[t.in_rows] += term;
        keys[t.in_kv] += term;
        values[t.in_kv] += w[t.weight] * dy[t.in_rows];
        of_scorer[t.in_kv] += scores[t.weight] * tanh_of(t);
      });
      expect_close(each_step.grad_queries, near(queries));
      expect_close(once.grad_keys, near(keys));
      expect_close(once.grad_values, near(values));
      expect_close(once.grad_scorer, near(of_scorer));
    });
  }
}

}  // namespace
}  // namespace limn::test
