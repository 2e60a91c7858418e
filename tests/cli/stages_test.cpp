// When a run changes course, and when it ends.
#include "cli/tiny_run.h"

namespace limn::test {
namespace {

using Stages = TinyRun;

const Words kStuck{"--learning_rate=0", "--self_critical_learning_rate=0",
                   "--save_checkpoint_every=2", "--patience=2"};

TEST_F(Stages, PatienceEndsARunThatStaysEndedUntilItIsRaised) {
  const Outcome outcome = run(train_command(kStuck));
  EXPECT_THAT(
      outcome.err,
      HasSubstr("iteration 6: stopping early, since the best model is still that of iteration 2"));
  EXPECT_EQ(run_json({"train", "--resume"})["iter"], 6);
  EXPECT_EQ(run_json({"train", "--resume", "--patience=3"})["iter"], 8);
}

TEST_F(Stages, PatienceDoesNotEndARunThatImproves) {
  EXPECT_EQ(train({"--save_checkpoint_every=2", "--patience=1", "--max_iters=8"})["iter"], 8);
}

TEST_F(Stages, PatienceWaitsForSelfCriticalTrainingWhichPicksByCider) {
  EXPECT_EQ(train(kStuck + Words{"--self_critical_after=4"})["iter"], 14);
  const Json report = read_json("model_id.json");
  EXPECT_EQ(report["loss_history"].size(), 10U);
  EXPECT_EQ(report["reward_history"].size(), 4U);
  EXPECT_TRUE(report["val_lang_stats_history"]["14"].contains("CIDEr"));
}

TEST_F(Stages, SelfCriticalTrainingRaisesTheReward) {
  train({"--max_epochs=200", "--self_critical_after=10", "--self_critical_learning_rate=0.01",
         "--batch_size=10"});
  const Json rewards = read_json("model_id.json")["reward_history"];
  const auto ten_from = [&](int first) {
    double sum = 0;
    for (int step = first; step < first + 10; ++step)
      sum += rewards.at(std::to_string(step)).get<double>();
    return sum;
  };
  EXPECT_GT(ten_from(190), 1.25 * ten_from(10));
}

TEST_F(Stages, SettingsThatContradictEachOtherAreNamed) {
  for (const auto& [flags, cause] : std::map<Words, std::string>{
           {{"--cosine_decay"}, "needs an end"},
           {{"--cosine_decay", "--max_iters=2", "--learning_rate_decay_start=0"}, "two schedules"},
           {{"--patience=1", "--val_images_use=0"}, "goes by validation"},
           {{"--decoder=attention", "--num_layers=3"}, "always has two layers"},
           {{"--decoder=transformer", "--num_heads=5"}, "must divide"}}) {
    EXPECT_THAT(failure(train_command(flags), 2), HasSubstr(cause));
  }
  EXPECT_THAT(run(train_command({"--max_iters=1", "--self_critical_after=1"})).err,
              HasSubstr("ends before self-critical"));
  EXPECT_THAT(run(train_command({"--max_iters=1", "--num_heads=2"})).err,
              HasSubstr("--num_heads has no effect with --decoder lstm"));
}

}  // namespace
}  // namespace limn::test
