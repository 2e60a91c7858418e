#include "limn/core/prefetcher.h"

#include <atomic>
#include <barrier>

#include "limn/core/error.h"
#include "support/support.h"

namespace limn::test {
namespace {

TEST(Prefetcher, KeepsTheOrderAndStaysOnlyALittleAhead) {
  std::atomic<int64_t> made = 0;
  Prefetcher<int64_t> prefetcher(1'000'000, [&](int64_t index) {
    ++made;
    return index * 10;
  });
  for (int64_t taken = 1; taken <= 200; ++taken) {
    ASSERT_EQ(prefetcher.next(), (taken - 1) * 10);
    ASSERT_LE(made, taken + 2);
  }
}

TEST(Prefetcher, MakesItemsSideBySideAndGivesThemInOrder) {
  // No item can be finished until three are under way together.
  std::barrier together(3);
  Prefetcher<int64_t> prefetcher(
      30,
      [&](int64_t index) {
        together.arrive_and_wait();
        return index;
      },
      3);
  for (int64_t index = 0; index < 30; ++index) EXPECT_EQ(prefetcher.next(), index);
}

TEST(Prefetcher, ThrowsWhenTheFailedItemsTurnComes) {
  Prefetcher<int64_t> prefetcher(3, [](int64_t index) {
    if (index == 1) throw Error("unreadable");
    return index;
  });
  EXPECT_EQ(prefetcher.next(), 0);
  EXPECT_EQ(error_of([&] { prefetcher.next(); }), "unreadable");
}

}  // namespace
}  // namespace limn::test
