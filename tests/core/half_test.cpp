#include "limn/core/half.h"

#include "support/support.h"

namespace limn::test {
namespace {

TEST(Half, EveryNumberComesBackAndMidpointsGoToTheEvenOne) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const int exponent = bits >> 10;
    const float value =
        std::ldexp((exponent > 0 ? 1024 : 0) + (bits & 1023), std::max(exponent, 1) - 25);
    ASSERT_EQ(from_half(bits), value);
    ASSERT_EQ(to_half(-value), bits | 0x8000);
    ASSERT_EQ(to_half((value + from_half(bits + 1)) / 2), bits + bits % 2);
  }
}

TEST(Half, OnlyWhatWasNotFiniteStaysSo) {
  EXPECT_EQ(from_half(to_half(-1e30F)), -65504);
  EXPECT_EQ(from_half(to_half(INFINITY)), INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

}  // namespace
}  // namespace limn::test
