#include <string>
#include <vector>

#include "limn/backend/ops.h"
#include "support/support.h"

namespace limn::test {
namespace {

using namespace ops;

/// Checks never follow the pointer.
Tensor tensor(DType type, const Shape& shape) {
  static float somewhere = 0;
  return {&somewhere, type, shape};
}
Tensor f32(const Shape& shape) { return tensor(DType::kFloat32, shape); }
Tensor bf16(const Shape& shape) { return tensor(DType::kBFloat16, shape); }
Tensor int32(const Shape& shape) { return tensor(DType::kInt32, shape); }

TEST(OpCheck, NamesTheOpItsArgumentsAndTheFault) {
  EXPECT_EQ(error_of([] {
              check(Gemm{.a = f32({2, 3}), .b = f32({4, 5}), .out = f32({2, 5})});
            }),
            "gemm(a fp32[2, 3], b fp32[4, 5], out fp32[2, 5]): b should be fp32[3, 5]");
}

TEST(OpCheck, RefusesWhatTheHeaderRulesOut) {
  const Tensor rows = f32({2, 8});
  const Tensor image = f32({1, 4, 4, 8});
  const Tensor filter = f32({8, 3, 3, 8});
  const Tensor one = f32({1});
  const Tensor flat = f32({8});
  const RandomSource random{int32({2}), int32({2})};
  const std::vector<std::pair<Op, std::string>> cases{
      {Fill{}, "out is absent or empty"},
      {Fill{f32({0, 3})}, "out is absent or empty"},
      {Fill{int32({3})}, "out should be fp32[3]"},
      {Copy{f32({3}), bf16({4})}, "the sizes must agree"},
      {Gemm{bf16({2, 8}), f32({8, 2}), {}, f32({2, 2})}, "b should be bf16[8, 2]"},
      {Gemm{f32({8, 2}), bf16({8, 2}), {}, f32({2, 2}), true}, "b should be fp32[8, 2]"},
      {Gemm{rows, f32({8, 2}), {}, bf16({2, 2})}, "out should be fp32[2, 2]"},
      {Gemm{bf16({2, 8}), bf16({8, 3}), bf16({3}), f32({2, 3})}, "bias should be fp32[3]"},
      {Copy{rows.slice_columns(0, 2), f32({2, 2})}, "in must be contiguous"},
      {ColumnSum{rows, bf16({8})}, "out should be fp32[8]"},
      {Relu{int32({2})}, "values should be fp32[2]"},
      {ReluBackward{rows, f32({16})}, "gradient should be fp32[2, 8]"},
      {Dropout{rows, rows, 1, random}, "the probability must be in [0, 1)"},
      {Dropout{rows, rows, 0.5F, {int32({2}), int32({3})}}, "row_ids should be int32[2]"},
      {GatherRows{rows, f32({2}), rows}, "indices should be int32[2]"},
      {SegmentSumRows{rows, int32({2}), f32({5, 7})}, "out should be fp32[5, 8]"},
      {PrepareImages{tensor(DType::kUInt8, {1, 3, 3, 3}), int32({1, 2}), image},
       "the crop must fit"},
      {Conv2d{image, f32({8, 3, 3, 4}), {}, image, {1, 1}}, "filter should be fp32[8, 3, 3, 8]"},
      {Conv2d{image, filter, {}, image, {1, 0}}, "out should be fp32[1, 2, 2, 8]"},
      {Conv2d{image, filter, {}, image, {0, 1}}, "with a positive stride"},
      {Conv2dBackwardData{image, f32({8, 7, 7, 8}), image, {1, 1}}, "the window must fit"},
      {Conv2dBackwardFilter{image, image, bf16({8, 3, 3, 8}), {1, 1}},
       "grad_filter should be fp32"},
      {Pool2d{image, image, {2, {2, 2}}}, "a window must not be all padding"},
      {Pool2dBackward{image, image, image, {2, {2, 0}}}, "grad_output should be fp32[1, 2, 2, 8]"},
      {LstmCell{rows, f32({32}), {}, rows, rows}, "gates should be fp32[2, 32]"},
      {LstmCellBackward{f32({2, 32}), {}, rows, rows, rows, bf16({2, 32})},
       "grad_gates should be fp32[2, 32]"},
      {SoftmaxCrossEntropy{rows, int32({2}), {}, f32({2}), 9}, "classes must fit"},
      {SoftmaxCrossEntropy{rows, int32({2}), {}, f32({2}), 0}, "classes must fit"},
      {TopK{rows, int32({2, 6}), f32({2, 6}), 5}, "k must not exceed the classes"},
      {Sample{rows, int32({2}), f32({2}), 8, 0, random}, "the temperature must be positive"},
      {CopyColumns{rows, rows, 4, 0, 5}, "the columns must lie inside both"},
      {LayerNorm{rows, f32({2}), flat, rows}, "gain should be fp32[8]"},
      {Attention{{.queries = rows, .keys = f32({1, 4, 8}), .values = f32({1, 4, 8}), .heads = 3}},
       "the heads must share the width"},
      {Attention{{rows, f32({3, 4, 8}), f32({3, 4, 8})}}, "the groups must share the rows"},
      {BanWords{.log_probs = rows, .word = 8}, "the word must be a column"},
      {TopKTopPFilter{rows, 5, 6}, "the count must fit the classes"},
      {SumSquares{bf16({8}), one}, "in should be fp32[8]"},
      {OptimizerStep{flat, flat, flat, {}, {}, one, one, {Optimizer::kAdam}}, "squares is absent"},
      {OptimizerStep{flat, flat, {}, {}, flat, one, one, {Optimizer::kSgd}},
       "rounded should be bf16"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT(error_of([&] { check(refused.first); }), HasSubstr(refused.second));
  }
}

}  // namespace
}  // namespace limn::test
