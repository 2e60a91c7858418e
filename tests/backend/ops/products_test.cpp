#include <algorithm>

#include "backend/ops/op_test.h"
#include "cpu/simd.h"

namespace limn::test {
namespace {

struct Product {
  int64_t m, n, k;
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;
  bool add = false;
  float scale = 1;
};

Expectations reference_product(const Product& p, const Array& a, const Array& b, const Array& bias,
                               Expectations sums, DType out_type) {
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      Expected& sum = sums[i * p.n + j];
      for (int64_t l = 0; l < p.k; ++l) {
        sum.add(p.scale * a[p.transpose_a ? l * p.m + i : i * p.k + l] *
                b[p.transpose_b ? j * p.k + l : l * p.n + j]);
      }
      if (!p.bias) continue;
      sum.may_round_to(out_type);  // The bias may be added by a second kernel.
      sum.add(bias[j]);
    }
  }
  return sums;
}

TEST_P(OpTest, Gemm) {
  std::vector<Product> cases{{1, 1, 1},
                             {1, 9, 300, false, true, true},
                             {19, 1, 4, true, false, false, true},
                             {16, 24, 32, false, true, true},
                             {33, 17, 1, true, true},
                             {9, 67, 19, false, false, true, true},
                             {197, 3, 2, false, true, true, true},
                             {193, 65, 65, false, true, true, true}};
  for (int flags = 0; flags < 16; ++flags) {
    cases.push_back({5, 11, 7, (flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0, flags >= 8});
  }
  for (const Product& p : cases) {
    for (const DType out_type : real_and_f32()) {
      at_every_alignment([&] {
        const Array a = input(real(), p.transpose_a ? Shape{p.k, p.m} : Shape{p.m, p.k});
        const Array b = input(real(), p.transpose_b ? Shape{p.n, p.k} : Shape{p.k, p.n});
        const Array bias = p.bias ? input(out_type, {p.n}) : Array();
        const Array out = output(out_type, {p.m, p.n}, p.add);
        run(ops::Gemm{a, b, bias, out, p.transpose_a, p.transpose_b, p.add});
        expect_close(out, reference_product(p, a, b, bias, start_sums(out, p.add), out_type));
      });
    }
  }
}

TEST_P(OpTest, GemmScalesAndTakesColumnsOfWiderMatrices) {
  for (const Product& sizes : std::vector<Product>{{1, 3, 5}, {8, 16, 24}, {197, 3, 2}}) {
    for (int flags = 0; flags < 8; ++flags) {
      const Product p{sizes.m,          sizes.n,   sizes.k,    (flags & 1) != 0,
                      (flags & 2) != 0, flags < 4, flags >= 4, -0.75F};
      const Array a = strided(input(real(), p.transpose_a ? Shape{p.k, p.m} : Shape{p.m, p.k}));
      const Array b = strided(input(real(), p.transpose_b ? Shape{p.n, p.k} : Shape{p.k, p.n}));
      const Array bias = p.bias ? input(real(), {p.n}) : Array();
      const Array out = strided(output(real(), {p.m, p.n}, p.add), true);
      run(ops::Gemm{a, b, bias, out, p.transpose_a, p.transpose_b, p.add, p.scale});
      expect_close(out, reference_product(p, a, b, bias, start_sums(out, p.add), real()));
    }
  }
}

/// For the products that only a CPU has.
class FrozenProductTest : public OpTest {
 protected:
  /// `rounding` is the most that it changes a term by, when both factors are 1 at most.
  void expect_product(const Product& p, DType weights, ops::ProductPrecision precision,
                      double rounding) {
    const Array a = strided(input(kF32, {p.m, p.k}));
    const Array b = input(weights, p.transpose_b ? Shape{p.n, p.k} : Shape{p.k, p.n});
    const Array bias = p.bias ? input(kF32, {p.n}) : Array();
    const Array out = strided(output(kF32, {p.m, p.n}, p.add), true);
    run(ops::Gemm{a, b, bias, out, false, p.transpose_b, p.add, p.scale, precision});
    Expectations expected = reference_product(p, a, b, bias, start_sums(out, p.add), kF32);
    // The terms' errors are independent, so their sum is within Hoeffding's bound but once in
    // 10^13.
    for (Expected& sum : expected)
      sum.error += rounding * std::min<double>(p.k, 8 * std::sqrt(p.k));
    expect_close(out, expected);
  }

  /// Calls `check` with both layouts of the weights, with and without a bias and a sum.
  static void for_each_form(const std::vector<Product>& all,
                            const std::function<void(const Product&)>& check) {
    for (const Product& sizes : all) {
      for (const int flags : {0, 1, 6, 7})
        check({sizes.m, sizes.n, sizes.k, false, (flags & 1) != 0, (flags & 2) != 0,
               (flags & 4) != 0, flags == 6 ? -0.5F : 1});
    }
  }
};

TEST_P(FrozenProductTest, Bf16WeightsAreWidenedExactly) {
  // These reach the dot products, whole and partial panels, several slabs of depth, and oneDNN.
  for_each_form(
      {{1, 2, 32}, {7, 67, 64}, {5, 1, 32}, {3, 9, 21}, {13, 131, 27}, {14, 70, 800}, {193, 5, 9}},
      [&](const Product& p) { expect_product(p, kBf16, ops::ProductPrecision::kExact, 0); });
}

TEST_P(FrozenProductTest, Int8IsWithinItsRounding) {
  // These reach each size of block, an odd depth, several slabs, widened panels and two bands.
  for_each_form({{1, 1, 1}, {2, 67, 33}, {3, 9, 1100}, {11, 200, 16}, {23, 70, 515}, {271, 5, 9}},
                [&](const Product& p) {
                  expect_product(p, p.add ? kBf16 : kF32, ops::ProductPrecision::kInt8,
                                 0.5 / 127 + 0.5 / 32767);
                });
}

TEST_P(FrozenProductTest, Int8DoesNotSaturateAtItsLargestTerms) {
  // Factors that will be rotated have one value in each slab, which then fills the slab evenly.
  const int64_t spacing = cpu::instruction_set().multiplies_bytes ? 512 : 1;
  for (const int64_t rows : {1, 24}) {
    for (const int64_t depth : {512, 1024}) {
      Values values(rows * depth, 0);
      Values weights(2 * depth, 0);
      for (int64_t i = 0; i < rows * depth; i += spacing) values[i] = -3;
      for (int64_t i = 0; i < 2 * depth; i += spacing) weights[i] = i < depth ? -1 : 1;
      const int64_t sum = 3 * depth / spacing;
      const Array out = output(kF32, {rows, 2});
      run(ops::Gemm{.a = input(kF32, {rows, depth}, values),
                    .b = input(kF32, {2, depth}, weights),
                    .out = out,
                    .transpose_b = true,
                    .precision = ops::ProductPrecision::kInt8});
      Expectations expected;
      for (int64_t i = 0; i < 2 * rows; ++i)
        expected.push_back(Expected::within(i % 2 == 0 ? sum : -sum, sum));
      expect_close(out, expected);
    }
  }
}

TEST_P(FrozenProductTest, Int8KeepsSmallActivationsBesideAHugeOne) {
  const Product p{.m = 8, .n = 64, .k = 512, .transpose_b = true};
  Values rows = draw({p.m, p.k});
  for (int64_t row = 0; row < p.m; ++row) rows[row * p.k + 37] = 100;
  const Array a = input(kF32, {p.m, p.k}, rows);
  const Array b = input(kF32, {p.n, p.k});
  const Array out = output(kF32, {p.m, p.n});
  run(ops::Gemm{
      .a = a, .b = b, .out = out, .transpose_b = true, .precision = ops::ProductPrecision::kInt8});
  Expectations expected = reference_product(p, a, b, {}, start_sums(out, false), kF32);
  // Rounding these rows to 8 bits as they are would give errors with a deviation of 3.
  for (Expected& sum : expected) sum.error = 2;
  expect_close(out, expected);
}

TEST_P(FrozenProductTest, Int8KeepsANanToItsRowAndGivesARowTheSameBitsInAnyBatch) {
  constexpr int64_t kRows = 29;
  Values rows = draw({kRows, 600});
  rows[599] = kNan;
  std::fill_n(rows.begin() + 600, 600, 0);
  const Array a = input(kF32, {kRows, 600}, rows);
  const Array b = input(kBf16, {70, 600});
  const auto product_of = [&](const Tensor& some) {
    const Array out = output(kF32, {some.rows(), 70});
    run(ops::Gemm{.a = some,
                  .b = b,
                  .out = out,
                  .transpose_b = true,
                  .precision = ops::ProductPrecision::kInt8});
    return out;
  };
  const Array all = product_of(a);
  expect_equal(all.slice(0, 1), Values(70, kNan));
  expect_equal(all.slice(1, 1), Values(70, 0));
  for (const int64_t count : {1, 2, 3, 7})
    expect_equal(product_of(a.slice(2, count)), read(all.slice(2, count)));
}

TEST_P(FrozenProductTest, AnAdapterGivesARowTheSameBitsInAnyBatch) {
  for (const Shape& weights : {Shape{16, 600}, Shape{70, 16}}) {
    const Array a = input(kF32, {200, weights[1]});
    const Array b = input(kF32, weights);
    const auto product_of = [&](const Tensor& some) {
      const Array out = output(kF32, {some.rows(), weights[0]});
      run(ops::Gemm{.a = some, .b = b, .out = out, .transpose_b = true, .scale = 0.3F});
      return out;
    };
    const Array all = product_of(a);
    for (const int64_t count : {1, 100})
      expect_equal(product_of(a.slice(200 - count, count)), read(all.slice(200 - count, count)));
  }
}

TEST_P(FrozenProductTest, Bfloat16IsWithinItsRounding) {
  if (!device().has_bfloat16_products) GTEST_SKIP() << "this processor has no bf16";
  for_each_form({{3, 9, 21}, {17, 32, 64}, {70, 67, 33}}, [&](const Product& p) {
    expect_product(p, p.add ? kBf16 : kF32, ops::ProductPrecision::kBFloat16, 0x1p-7);
  });
}

INSTANTIATE_TEST_SUITE_P(On, FrozenProductTest, ::testing::ValuesIn(cpus_in_fp32()),
                         [](const auto& instance) { return instance.param.backend; });

}  // namespace
}  // namespace limn::test
