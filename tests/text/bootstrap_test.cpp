#include "limn/metrics/bootstrap.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace limn::test {
namespace {

TEST(PairedBootstrap, FollowsTheNormalIntervalOfTheDifferences) {
  // The scores vary widely, but their differences are 0.1 + 0.5 or 0.1 - 0.5.
  std::vector<double> first;
  std::vector<double> second;
  for (int i = 0; i < 400; ++i) {
    second.push_back(i % 7);
    first.push_back(second.back() + (i % 2 == 0 ? 0.6 : -0.4));
  }
  const Difference found = paired_bootstrap(first, second);
  const double half_width = 1.96 * 0.5 / std::sqrt(400);
  EXPECT_NEAR(found.mean, 0.1, 1e-12);
  EXPECT_NEAR(found.low, 0.1 - half_width, 0.005);
  EXPECT_NEAR(found.high, 0.1 + half_width, 0.005);
  EXPECT_EQ(found.better, 200);
  EXPECT_TRUE(found.is_clear());
  EXPECT_FALSE(paired_bootstrap(first, first).is_clear());
}

}  // namespace
}  // namespace limn::test
