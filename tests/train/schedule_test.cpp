#include "limn/train/schedule.h"

#include "support/support.h"

namespace limn::test {
namespace {

TEST(Schedule, EachStageWarmsUpAndFalls) {
  ScheduleSettings settings;
  settings.warmup_iters = 2;
  settings.cosine_decay = true;
  std::vector<double> factors;
  factors.reserve(9);
  for (int step = 0; step < 9; ++step)
    factors.push_back(Schedule{5, 9, settings}.rate_factor(step));
  EXPECT_THAT(factors, ::testing::Pointwise(::testing::DoubleNear(1e-12),
                                            {0.5, 1.0, 1.0, 0.75, 0.25, 0.5, 1.0, 1.0, 0.5}));
}

TEST(Schedule, TheHalvingStartsAgainWithTheSecondStage) {
  ScheduleSettings settings;
  settings.learning_rate_decay_start = 2;
  settings.learning_rate_decay_every = 3;
  const Schedule schedule{.self_critical_from = 9, .settings = settings};
  EXPECT_EQ(schedule.rate_factor(8), 0.25);
  EXPECT_EQ(schedule.rate_factor(9), 1);
  EXPECT_EQ(schedule.rate_factor(12), 0.5);
}

TEST(Schedule, FallsAsTheInverseSquareRootFromTheEndOfTheWarmUp) {
  const Schedule schedule{.settings = {.warmup_iters = 100, .inverse_sqrt_decay = true}};
  EXPECT_DOUBLE_EQ(schedule.rate_factor(49), 0.5);
  EXPECT_DOUBLE_EQ(schedule.rate_factor(99), 1);
  EXPECT_DOUBLE_EQ(schedule.rate_factor(399), 0.5);
}

TEST(Schedule, CountsEpochsInImagesThoughTheBatchChanges) {
  ScheduleSettings settings;

  settings.self_critical_after = 1;
  settings.max_epochs = 3;
  const auto planned = [&](const RunState& state) {
    const Schedule schedule = plan_schedule(settings, state, EqualBatches(10, 4));
    return std::pair(schedule.self_critical_from, schedule.end);
  };
  EXPECT_THAT(planned({}), ::testing::Pair(3, 8));
  EXPECT_THAT(planned({.iteration = 6, .images_seen = 6}), ::testing::Pair(7, 12));
  EXPECT_THAT(planned({.iteration = 5, .images_seen = 20, .self_critical_from = 3}),
              ::testing::Pair(3, 8));
  // It was asked for only on resuming.
  EXPECT_THAT(planned({.iteration = 5, .images_seen = 20}), ::testing::Pair(5, 8));
}

}  // namespace
}  // namespace limn::test
