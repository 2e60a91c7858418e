#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

using ops::kNone;

TEST_P(OpTest, Transpose) {
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{3, 4, 7}, Shape{2, 49, 24}}) {
    at_every_alignment([&] {
      const Array in = input(real(), shape);
      const Array out = output(real(), {shape[0], shape[2], shape[1]});
      run(ops::Transpose{.in = in, .out = out});
      Values expected(shape.elements());
      for (int64_t i = 0; i < shape.elements(); ++i) {
        const int64_t matrix = i / shape[2] / shape[1];
        expected[(matrix * shape[2] + i % shape[2]) * shape[1] + i / shape[2] % shape[1]] = in[i];
      }
      expect_equal(out, expected);
    });
  }
}

TEST_P(OpTest, CopyColumnsLeavesTheRestAlone) {
  struct Case {
    int64_t in_columns, out_columns, in_first, out_first, count;
  };
  for (const DType type : {real(), DType::kInt32}) {
    for (const Case& c : {Case{1, 1, 0, 0, 1}, Case{32, 24, 16, 8, 16}, Case{16, 32, 3, 8, 8},
                          Case{9, 16, 0, 5, 9}}) {
      at_every_alignment([&] {
        const Array in = input(type, {3, c.in_columns}, draw({3, c.in_columns}, -1e9, 1e9));
        const Array out = variable(type, {3, c.out_columns}, draw({3, c.out_columns}, -99, 99));
        run(ops::CopyColumns{in, out, c.in_first, c.out_first, c.count});
        Values expected = out.values;
        for (int64_t row = 0; row < 3; ++row) {
          std::copy_n(&in.values[row * c.in_columns + c.in_first], c.count,
                      &expected[row * c.out_columns + c.out_first]);
        }
        expect_equal(out, expected);
      });
    }
  }
}

TEST_P(OpTest, GatherRowsMovesIntegersExactly) {
  const Array table = input(DType::kInt32, {2, 2}, {-1, 16777217, 3, 2147483647});
  const Array out = output(DType::kInt32, {3, 2});
  run(ops::GatherRows{table, integers({1, kNone, 0}), out});
  expect_equal(out, {3, 2147483647, 0, 0, -1, 16777217});
}

TEST_P(OpTest, GatherRowsGivesZerosForNone) {
  for (const int64_t columns : {1, 7, 24, 520}) {
    for (const DType from : real_and_f32()) {
      for (const DType to : real_and_f32()) {
        at_every_alignment([&] {
          const Array table = input(from, {6, columns});
          const Array indices = integers({5, kNone, 0, 5, 2});
          const Array out = output(to, {5, columns});
          run(ops::GatherRows{.table = table, .indices = indices, .out = out});
          Values expected(5 * columns);
          for (int64_t i = 0; i < 5 * columns; ++i) {
            const auto index = static_cast<int64_t>(indices[i / columns]);
            if (index != kNone) expected[i] = table[index * columns + i % columns];
          }
          expect_equal(out, expected);
        });
      }
    }
  }
}

TEST_P(OpTest, GatherRowsWithACountLeavesOtherColumnsAlone) {
  struct Case {
    int64_t columns, count;
  };
  // The count and the row may each be a whole number of packs or not.
  for (const Case& c : {Case{1, 1}, Case{7, 3}, Case{24, 8}, Case{24, 5}, Case{19, 16},
                        Case{24, 24}, Case{523, 261}}) {
    for (const DType type : {real(), DType::kInt32}) {
      at_every_alignment([&] {
        const Array table = input(type, {6, c.columns}, draw({6, c.columns}, 1, 99));
        const Array indices = integers({5, kNone, 0, 5, 2});
        const Array out = variable(type, {5, c.columns}, draw({5, c.columns}, -99, -1));
        run(ops::GatherRows{.table = table, .indices = indices, .out = out, .count = c.count});
        Values expected = out.values;
        for (int64_t row = 0; row < 5; ++row) {
          const auto index = static_cast<int64_t>(indices[row]);
          for (int64_t column = 0; column < c.count; ++column) {
            expected[row * c.columns + column] =
                index == kNone ? 0 : table[index * c.columns + column];
          }
        }
        expect_equal(out, expected);
      });
    }
  }
}

Expectations reference_segment_sums(const Array& in, const Array& indices, Expectations sums) {
  const int64_t columns = in.columns();
  for (int64_t i = 0; i < std::ssize(in.values); ++i) {
    const auto index = static_cast<int64_t>(indices[i / columns]);
    if (index != kNone) sums[index * columns + i % columns].add(in[i]);
  }
  return sums;
}

TEST_P(OpTest, SegmentSumRowsLeavesOutNone) {
  struct Case {
    int64_t rows, entries, columns;
  };
  // Many rows for few entries, and entries that no row names.
  for (const Case& c : {Case{1, 1, 1}, Case{70, 3, 16}, Case{9, 40, 7}, Case{33, 50, 40}}) {
    for (const DType out_type : real_and_f32()) {
      for (const bool add : {false, true}) {
        at_every_alignment([&] {
          Values chosen = draw({c.rows}, 0, c.entries);
          Values values = draw({c.rows, c.columns});
          for (int64_t row = 1; row < c.rows; row += 4) {
            chosen[row] = kNone;
            values[row * c.columns] = kNan;
          }
          const Array in = input(real(), {c.rows, c.columns}, values);
          const Array indices = integers(chosen);
          const Array out = output(out_type, {c.entries, c.columns}, add);
          run(ops::SegmentSumRows{.in = in, .indices = indices, .out = out, .add = add});
          expect_close(out, reference_segment_sums(in, indices, start_sums(out, add)));
        });
      }
    }
  }
}

TEST_P(OpTest, SegmentSumRowsOfNothingIsZero) {
  const Array out = output(kF32, {3, 8});
  run(ops::SegmentSumRows{
      .in = input(real(), {2, 8}), .indices = integers({kNone, kNone}), .out = out});
  expect_equal(out, Values(24, 0));
}

TEST_P(OpTest, SegmentSumRowsAddsInOrder) {
  // A small value that is added between the two large values is lost.
  constexpr double kLarge = 0x1p15;
  constexpr double kSmall = 0x1p-12;
  const Array in = input(real(), {6, 1}, {kLarge, 5, kSmall, -kLarge, kSmall, kSmall});
  const Array out = output(kF32, {2, 1});
  run(ops::SegmentSumRows{.in = in, .indices = integers({1, 0, 1, 1, 1, 1}), .out = out});
  expect_equal(out, {5, 2 * kSmall});
}

}  // namespace
}  // namespace limn::test
