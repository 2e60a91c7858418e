#include "limn/train/self_critic.h"

#include <sstream>

#include "limn/data/training_stream.h"
#include "limn/eval/data_summary.h"
#include "limn/train/reward.h"
#include "limn/train/trainer.h"
#include "support/backends.h"
#include "support/small_set.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

class SelfCritical : public ::testing::Test {
 protected:
  double reward_of(const std::string& caption, bool ended = true) const {
    int64_t image = 0;
    while (dataset.name(image) != picture) ++image;
    Hypothesis sample;
    std::istringstream words(caption);
    for (std::string word; words >> word;)
      sample.tokens.push_back(dataset.vocabulary().find(word).value());
    sample.log_probs.resize(sample.tokens.size() + (ended ? 1 : 0));
    return Reward(dataset)(image, {&sample, 1})[0];
  }

  TempFolder folder;
  // "mat" and "nap" come once, and become UNK.
  Dataset dataset = small_set(folder,
                              {{"a dog runs on a beach", "a dog runs on a beach"},
                               {"a cat sits", "a cat sits on a mat"},
                               {"two birds", "two birds nap"}},
                              {.word_count_threshold = 1});
  std::string picture = "0.png";
};

TEST_F(SelfCritical, TheRewardCountsEnd) {
  EXPECT_NEAR(reward_of("a dog runs on a beach"), 10, 1e-9);
  EXPECT_LT(reward_of("a dog runs on a beach", false), 9.5);
  EXPECT_LT(reward_of("a dog runs on a"), reward_of("a dog runs on a", false));
  EXPECT_EQ(reward_of("two birds"), 0);
}

TEST_F(SelfCritical, UnkEarnsNothing) {
  picture = "2.png";
  EXPECT_EQ(reward_of("UNK"), 0);
  EXPECT_GT(reward_of("two birds"), reward_of("two birds UNK"));
}

class SelfCriticalSteps : public SelfCritical {
 protected:
  SelfCriticalSteps() {
    constexpr int64_t kSize = 8;
    Progress silent;
    model = new_model({{"cnn_model", "random:resnet18"},
                       {"cnn_width", 0.1},
                       {"crop_size", kSize},
                       {"rnn_size", kSize},
                       {"input_encoding_size", kSize}},
                      summarize(dataset), settings.seed, silent)
                .build(device, all_trainable());
  }

  StepBatch next_batch() {
    return collate_step(*model, TrainingStream(dataset, {.captions_per_image = 1}).read(0, 3),
                        settings);
  }

  nn::Device device{open_cpu_backend(), DType::kFloat32};
  StepSettings settings{.batch_size = 3, .self_critical_samples = 3};
  std::unique_ptr<Model> model;
};

TEST_F(SelfCriticalSteps, TheBaselineIsTheMeanOfTheOthers) {
  SelfCritic critic(*model, settings, [](int64_t image, auto) {
    return std::vector{image + 0.0, image + 1.0, image + 5.0};
  });
  const StepBatch batch = critic.roll_out(next_batch(), 0);
  EXPECT_EQ(critic.mean_reward(), 3);
  std::vector<float> advantages;
  for (const Example& example : batch.examples)
    std::ranges::transform(example.targets, std::back_inserter(advantages), &Target::weight);
  EXPECT_THAT(advantages, ElementsAre(-3, -1.5, 4.5, -3, -1.5, 4.5, -3, -1.5, 4.5));
}

TEST_F(SelfCriticalSteps, TeachWhatIsRewarded) {
  SelfCritic critic(*model, settings, [](int64_t, std::span<const Hypothesis> samples) {
    std::vector<double> shares;
    for (const Hypothesis& sample : samples)
      shares.push_back(std::ranges::count(sample.tokens, 2) / 16.0);
    return shares;
  });
  Trainer trainer(*model, optimizer_rules({.self_critical_learning_rate = 0.05}, {}),
                  {settings.seed}, {.self_critical_from = 0});
  std::vector<double> rewards;
  for (int step = 0; step < 60; ++step) {
    trainer.step(critic.roll_out(next_batch(), step), step);
    rewards.push_back(critic.mean_reward());
  }
  EXPECT_LT(rewards.front(), 0.2);
  EXPECT_GT(rewards.back(), 0.8);
}

}  // namespace
}  // namespace limn::test
