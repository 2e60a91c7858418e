#include "limn/metrics/endings.h"

#include "support/support.h"

namespace limn::test {
namespace {

TEST(Endings, OnlyTheWholeLastWordCounts) {
  for (const char* caption : {"a dog on a", "a man with", "the"})
    EXPECT_TRUE(ends_dangling(caption)) << caption;
  for (const char* caption : {"a dog on a sofa", "a man plays on the sand", ""})
    EXPECT_FALSE(ends_dangling(caption)) << caption;
}

}  // namespace
}  // namespace limn::test
