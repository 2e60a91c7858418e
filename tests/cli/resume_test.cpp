#include <chrono>
#include <csignal>
#include <thread>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

constexpr const char* kWhole = "model_idwhole.last.safetensors";

using Resume = TinyRun;
using ResumeOnDevice = TinyRunOnEveryDevice;

// An epoch ends inside step 2, and fine-tuning starts at step 4.
TEST_P(ResumeOnDevice, EqualsAnUnbrokenRunBitForBit) {
  const Words settings{"--finetune_cnn_after=4", "--learning_rate_decay_start=1",
                       "--learning_rate_decay_every=5", "--cnn_weight_decay=0.01"};
  const Json whole = train(settings + Words{"--max_iters=7", "--id=whole"});
  train(settings + Words{"--max_iters=2", "--resume"});
  Json resumed;
  for (const char* stop : {"4", "5", "7"})
    resumed = run_json({"train", "--resume", "--max_iters", stop});

  EXPECT_EQ(resumed["resumed_from"], 5);
  EXPECT_EQ(resumed["val_loss"], whole["val_loss"]);
  EXPECT_EQ(read_json("model_id.json")["loss_history"],
            read_json("model_idwhole.json")["loss_history"]);
  const Tensors tensors = read_tensors(kLast);
  EXPECT_TRUE(tensors.contains("optimizer.squares.encoder.features.0.weight"));
  EXPECT_TRUE(tensors == read_tensors(kWhole));
}

TEST_P(ResumeOnDevice, IsExactWithAFeatureCacheAndMicroBatches) {
  const Words settings{"--feature_cache=features", "--finetune_cnn_after=4", "--micro_batch=3",
                       "--optim=sgdmom"};
  train(settings + Words{"--max_iters=5", "--id=whole"});
  train(settings + Words{"--max_iters=3"});
  run_json({"train", "--resume", "--max_iters=5"});
  EXPECT_TRUE(read_tensors(kLast) == read_tensors(kWhole));
}

// With a batch of 5, self-critical training starts at step 2, and fine-tuning at step 3.
TEST_P(ResumeOnDevice, IsExactForEveryArchitectureThroughSelfCriticalTraining) {
  for (const Words& architecture : other_architectures()) {
    const Words settings =
        architecture + Words{"--batch_size=5",          "--micro_batch=3",
                             "--self_critical_after=1", "--self_critical_samples=2",
                             "--finetune_cnn_after=3",  "--feature_cache=features",
                             "--optim=adamw",           "--weight_decay=0.1",
                             "--warmup_iters=2",        "--label_smoothing=0.1",
                             "--grad_clip_norm=1",      "--val_images_use=0"};
    train(settings + Words{"--max_iters=4", "--id=whole"});
    train(settings + Words{"--max_iters=1"});
    for (const char* stop : {"2", "3", "4"}) run_json({"train", "--resume", "--max_iters", stop});
    const Json rewards = read_json("model_id.json")["reward_history"];
    EXPECT_EQ(rewards.size(), 2U);
    EXPECT_EQ(rewards, read_json("model_idwhole.json")["reward_history"]);
    EXPECT_TRUE(read_tensors(kLast) == read_tensors(kWhole));
  }
}

LIMN_TEST_ON_EVERY_BACKEND(ResumeOnDevice);

TEST_F(Resume, TakesNewFlagsAndLogsEachChange) {
  train({"--max_iters=2"});
  const Outcome outcome = run({"train", "--resume", "--max_iters=4", "--learning_rate=0.001",
                               "--optim=rmsprop", "--finetune_cnn_after=0", "--batch_size=4"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("learning_rate changes from 0.01 to 0.001"),
                    HasSubstr("optim changes from adam to rmsprop"), Not(HasSubstr("batch_size"))));
  const Json metadata = read_metadata(kLast);
  EXPECT_EQ(metadata["settings"]["seq_per_img"], 2);
  EXPECT_EQ(metadata["run"]["optimizers"]["decoder"], Json({{"name", "rmsprop"}, {"steps", 2}}));
  EXPECT_EQ(metadata["run"]["optimizers"]["encoder"]["steps"], 2);
}

TEST_F(Resume, OfAFinishedRunChangesNothingAndWinsOverStartFrom) {
  const Json first = train({"--max_iters=3"});
  const std::string saved = read_file(folder / kLast);
  const Json again = train({"--max_iters=3", "--resume", "--start_from=absent.safetensors"});
  EXPECT_EQ(again["resumed_from"], 3);
  EXPECT_EQ(again["val_loss"], first["val_loss"]);
  EXPECT_TRUE(read_file(folder / kLast) == saved);
}

TEST_F(Resume, MakesUpAValidationThatWasDue) {
  train({"--max_iters=2", "--save_checkpoint_every=2", "--val_images_use=0"});
  train({"--max_iters=3", "--resume", "--val_images_use=5"});
  EXPECT_TRUE(read_json("model_id.json")["val_loss_history"].contains("2"));
}

TEST_F(Resume, RefusesAnotherVocabulary) {
  train({"--max_iters=1"});
  prepare({"--word_count_threshold=8"});
  EXPECT_THAT(failure(train_command({"--resume"})),
              HasSubstr("vocabulary is not that of data.json"));
}

TEST_F(Resume, SignalsSaveFirstAndTheRunGoesOnExactly) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Process process(limn_command(train_command({})), launch);
    ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
    process.send(signal);
    const Outcome outcome = process.finish();
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_THAT(outcome.err, HasSubstr("is saved in model_id.last.safetensors"));
    EXPECT_TRUE(exists(folder / "model_id.safetensors"));

    const std::string end = std::to_string(read_metadata(kLast)["iter"].get<int>() + 3);
    train({"--resume", "--max_iters", end});
    train({"--id=whole", "--max_iters", end});
    EXPECT_TRUE(read_tensors(kLast) == read_tensors(kWhole));
  }
}

// Saving at every step makes it likely that a kill lands inside a write.
TEST_F(Resume, SurvivesBeingKilledAtAnyMoment) {
  const Words settings{"--save_checkpoint_every=1", "--val_images_use=1", "--resume"};
  for (int round = 0; round < 12; ++round) {
    Process process(limn_command(train_command(settings)), launch);
    ASSERT_TRUE(process.wait_for_log(": saved")) << process.finish().err;
    std::this_thread::sleep_for(std::chrono::microseconds(1700 * round));
    process.send(SIGKILL);
    ASSERT_EQ(process.finish().status, -SIGKILL);
    EXPECT_EQ(eval({"--model=model_id.safetensors", "--num_images=1"})["images"], 1);
    EXPECT_GT(read_json("model_id.json")["iter"], 0);
  }
  const std::string end = std::to_string(read_metadata(kLast)["iter"].get<int>() + 1);
  train(settings + Words{"--max_iters", end});
  train({"--id=whole", "--max_iters", end});
  EXPECT_TRUE(read_tensors(kLast) == read_tensors(kWhole));
}

TEST_F(Resume, SurvivesAFullDisk) {
  train({"--max_iters=2"});
  const std::string saved = read_file(folder / kLast);
  launch.file_size_limit = saved.size() - 1000;
  EXPECT_THAT(failure(train_command({"--resume", "--max_iters=4"})),
              AllOf(HasSubstr(kLast), HasSubstr("free some space")));
  EXPECT_TRUE(read_file(folder / kLast) == saved);
  EXPECT_FALSE(exists(folder / (std::string(kLast) + ".partial")));
  launch.file_size_limit = 0;
  EXPECT_EQ(train({"--resume", "--max_iters=4"})["resumed_from"], 2);
}

TEST_F(Resume, RefusesADamagedCheckpoint) {
  train({"--max_iters=1"});
  const std::string good = read_file(folder / kLast);
  for (const size_t at : {good.size() - 2, good.size() / 2, good.find("circle")}) {
    std::string damaged = good;
    damaged.at(at) ^= 1;
    folder.write(kLast, damaged);
    EXPECT_THAT(failure(train_command({"--resume"})),
                AllOf(HasSubstr(kLast), HasSubstr("checksum")));
    EXPECT_THAT(failure({"eval", "--model", kLast}), HasSubstr("checksum"));
    EXPECT_TRUE(read_file(folder / kLast) == damaged);
  }
  folder.write(kLast, good.substr(0, good.size() - 1));
  EXPECT_THAT(failure(train_command({"--resume"})), HasSubstr("cut short"));

  std::string newer = good;
  newer.at(good.find("format_version\\\":1") + 17) = '3';
  folder.write(kLast, newer);
  EXPECT_THAT(failure(train_command({"--resume"})), HasSubstr("format version 3"));
}

TEST_F(Resume, TwoRunsCannotShareAnId) {
  Process first(limn_command(train_command({})), launch);
  ASSERT_TRUE(first.wait_for_log("iteration 0: loss"));
  EXPECT_THAT(failure(train_command({"--resume", "--max_iters=1"})),
              HasSubstr("another run is writing"));
  EXPECT_EQ(train({"--id=other", "--max_iters=1"})["iter"], 1);
}

}  // namespace
}  // namespace limn::test
