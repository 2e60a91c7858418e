#include "backend/cpu/bfloat16_products.h"
#include "backend/host_array.h"
#include "limn/core/half.h"
#include "support/support.h"

namespace limn::test {
namespace {

// The op table runs bf16 only on a processor that has it. Any can run the same plans in fp32.
TEST(Matmuls, AddToColumnsOfAWiderMatrixInEitherLayout) {
  constexpr int64_t kRows = 17, kColumns = 9, kDepth = 21, kWide = 14;
  cpu::Matmuls matmuls;
  for (const int flags : {0, 1, 2, 3, 0}) {
    const bool transposed = (flags & 1) != 0;
    const HostArray a({kRows, kDepth}, 1), out({kRows, kWide}, 3);
    const HostArray b(transposed ? Shape{kColumns, kDepth} : Shape{kDepth, kColumns}, 2);
    const std::vector<float> before = out.copy();
    const ops::Gemm op{.a = a,
                       .b = b,
                       .out = out.slice_columns(0, kColumns),
                       .transpose_b = transposed,
                       .add = flags > 1};
    matmuls.run(op, a, b);
    for (int64_t i = 0; i < out.elements(); ++i) {
      const int64_t column = i % kWide;
      double sum = op.add || column >= kColumns ? before[i] : 0;
      for (int64_t k = 0; k < kDepth && column < kColumns; ++k)
        sum +=
            a[i / kWide * kDepth + k] * b[transposed ? column * kDepth + k : k * kColumns + column];
      ASSERT_NEAR(out[i], sum, 1e-5) << flags;
    }
  }
}

TEST(Matmuls, RoundingPacksStridedRows) {
  const HostArray wide({2, 5}, 1);
  std::vector<uint16_t> rounded(4);
  cpu::round_to_bfloat16(wide.slice_columns(1, 2), rounded.data());
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(rounded[i], to_bfloat16(static_cast<float>(wide[1 + i / 2 * 5 + i % 2])));
}

}  // namespace
}  // namespace limn::test
