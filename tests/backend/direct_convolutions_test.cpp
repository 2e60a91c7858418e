#include "backend/cpu/direct_convolutions.h"

#include "backend/host_array.h"
#include "support/support.h"

namespace limn::test {
namespace {

TEST(DirectConvolutions, KeepsOnlyRecentPlansAndRepeatsItsResults) {
  cpu::DirectConvolutions convolutions(2);
  const auto convolve = [&](int64_t width) {
    const HostArray input({1, 4, width, 8}, 1);
    const HostArray filter({8, 3, 3, 8}, 2);
    const HostArray out({1, 4, width, 8}, 3);
    convolutions.run(ops::Conv2d{input, filter, {}, out, {1, 1}});
    return out.copy();
  };
  const std::vector<float> first = convolve(4);
  for (int64_t width = 5; width < 8; ++width) convolve(width);
  EXPECT_EQ(convolutions.cached_plans(), 2U);
  EXPECT_EQ(convolve(4), first);
}

}  // namespace
}  // namespace limn::test
