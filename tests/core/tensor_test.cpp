#include "limn/core/tensor.h"

#include "support/support.h"

namespace limn::test {
namespace {

TEST(Shape, CountsComparesAndPrints) {
  EXPECT_EQ(Shape().elements(), 0);
  EXPECT_EQ(Shape({1024, 64, 224, 224}).elements(), 3'288'334'336);
  EXPECT_EQ(Shape({2, 3}).with(1, 5), Shape({2, 5}));
  EXPECT_NE(Shape({2, 3}), Shape({2, 3, 0}));
  EXPECT_EQ(to_string(Shape{2, 3}), "[2, 3]");
  EXPECT_THAT(error_of([] { to_string(Shape{1, 2, 3, 4, 5}); }), HasSubstr("at most 4"));
}

class TensorView : public ::testing::Test {
 protected:
  std::array<uint16_t, 30> storage{};
  const Tensor tensor{storage.data(), DType::kBFloat16, {5, 2, 3}};
};

TEST_F(TensorView, SomeColumnsKeepTheStrideOfTheWhole) {
  const Tensor part = tensor.slice_columns(1, 2);
  EXPECT_EQ(part.data, &storage[1]);
  EXPECT_EQ(part.rows(), 10);
  EXPECT_EQ(part.columns(), 2);
  EXPECT_EQ(part.row_stride(), 3);
  EXPECT_EQ(part.slice_columns(1, 1).row_stride(), 3);
  EXPECT_NE(error_of([&] { tensor.slice_columns(2, 2); }), "");
}

TEST_F(TensorView, IsAMatrixOverItsLastDimension) {
  EXPECT_EQ(tensor.rows(), 10);
  EXPECT_EQ(tensor.columns(), 3);
  EXPECT_EQ(tensor.bytes(), sizeof storage);
  EXPECT_TRUE(tensor);
  EXPECT_FALSE(Tensor{});
}

TEST_F(TensorView, ASliceSharesTheMemory) {
  const Tensor part = tensor.slice(2, 3);
  EXPECT_EQ(part.data, &storage[12]);
  EXPECT_EQ(to_string(part), "bf16[3, 2, 3]");
  EXPECT_EQ(tensor.slice(5, 0).elements(), 0);
}

TEST_F(TensorView, ASliceStaysInside) {
  EXPECT_EQ(error_of([&] { tensor.slice(3, 3); }),
            "cannot take 3 rows from row 3 of bf16[5, 2, 3]");
  EXPECT_THAT(error_of([&] { tensor.slice(-1, 1); }), HasSubstr("row -1"));
  EXPECT_THAT(error_of([&] { tensor.slice(1, -1); }), HasSubstr("-1 rows"));
}

TEST_F(TensorView, ReshapingKeepsTheElements) {
  EXPECT_EQ(tensor.reshape({30}).data, tensor.data);
  EXPECT_EQ(tensor.reshape({6, 5}).shape, Shape({6, 5}));
  EXPECT_EQ(error_of([&] { tensor.reshape({31}); }), "cannot view bf16[5, 2, 3] as [31]");
}

}  // namespace
}  // namespace limn::test
