// What makes the GPU's step fast must not change what it computes.
#include "cli/tiny_run.h"

namespace limn::test {
namespace {

constexpr const char* kOther = "model_idother.last.safetensors";

using ReplayOnGpu = TinyRunOnEveryDevice;

TEST_P(ReplayOnGpu, EqualsEagerStepsBitForBit) {
  // The rate falls at every step. In parts, a batch of 5 has a first, a middle and a last.
  const Words settings{"--max_iters=12",
                       "--batch_size=5",
                       "--finetune_cnn_after=8",
                       "--learning_rate_decay_start=0",
                       "--learning_rate_decay_every=3",
                       "--val_images_use=0"};
  for (const Words& kind : {Words{}, Words{"--micro_batch=2", "--feature_cache=features"}}) {
    const Outcome replayed = run(train_command(settings + kind));
    ASSERT_EQ(replayed.status, 0) << replayed.err;
    EXPECT_THAT(replayed.err, Not(HasSubstr("--cuda_graphs 0")));
    train(settings + kind + Words{"--cuda_graphs=0", "--id=other"});
    EXPECT_EQ(read_json("model_id.json")["loss_history"],
              read_json("model_idother.json")["loss_history"]);
    EXPECT_TRUE(read_tensors(kLast) == read_tensors(kOther));
  }
}

TEST_P(ReplayOnGpu, EqualsEagerStepsForEveryArchitecture) {
  for (const Words& architecture : other_architectures()) {
    // Batches of one shape, so that graphs are replayed on other captions than they were made for.
    const Words settings =
        architecture + Words{"--batch_size=2",          "--max_iters=8",
                             "--self_critical_after=1", "--self_critical_samples=2",
                             "--finetune_cnn_after=2",  "--warmup_iters=8",
                             "--optim=adamw",           "--weight_decay=0.1",
                             "--val_images_use=0"};
    const Outcome replayed = run(train_command(settings));
    ASSERT_EQ(replayed.status, 0) << replayed.err;
    EXPECT_THAT(replayed.err, Not(HasSubstr("--cuda_graphs 0")));
    EXPECT_THAT(replayed.err, Not(HasSubstr("slower kernel")));
    train(settings + Words{"--cuda_graphs=0", "--id=other"});
    EXPECT_TRUE(read_tensors(kLast) == read_tensors(kOther));
  }
}

TEST_P(ReplayOnGpu, SixteenBitsFollowTheFloat32LossCurve) {
  const Words settings{"--max_iters=40", "--finetune_cnn_after=35", "--val_images_use=0"};
  train(settings + Words{"--precision=fp32", "--id=other"});
  const Json full = read_json("model_idother.json")["loss_history"];
  ASSERT_EQ(full.size(), 40U);
  EXPECT_LT(full["39"], 0.7 * full["0"].get<double>());
  // The default is bf16 on a card that has it.
  for (const char* precision : {"--precision=auto", "--precision=fp16"}) {
    train(settings + Words{precision});
    const Json halved = read_json("model_id.json")["loss_history"];
    EXPECT_NE(halved, full);
    for (const auto& step : full.items())
      EXPECT_NEAR(halved[step.key()].get<double>() / step.value().get<double>(), 1, 0.02)
          << precision << " at " << step.key();
  }
}

TEST_P(ReplayOnGpu, Float16SkipsAStepThatOverflowsAndResumesWithItsScale) {
  const Words settings{"--precision=fp16", "--finetune_cnn_after=0", "--val_images_use=0"};
  // A tiny model needs a far larger scale than the first one to overflow.
  for (const auto& [id, file] : {std::pair{"--id=", kLast}, std::pair{"--id=other", kOther}}) {
    train(settings + Words{"--max_iters=1", id});
    std::string bytes = read_file(folder / file);
    bytes.replace(bytes.find("checksum"), 8, "outdated");
    folder.write(file, bytes.replace(bytes.find("16384.0"), 7, "8388608"));
  }
  train(settings + Words{"--max_iters=10", "--id=other", "--resume"});
  train(settings + Words{"--max_iters=2", "--resume"});
  EXPECT_EQ(read_metadata(kLast)["run"]["loss_scale"]["scale"], 1 << 22);
  train(settings + Words{"--max_iters=10", "--resume"});
  EXPECT_GT(read_metadata(kLast)["run"]["loss_scale"]["good_steps"], 0);
  EXPECT_EQ(read_metadata(kLast)["run"]["loss_scale"], read_metadata(kOther)["run"]["loss_scale"]);
  EXPECT_TRUE(read_tensors(kLast) == read_tensors(kOther));
}

TEST_P(ReplayOnGpu, SearchesGiveTheCaptionsOfEagerOnes) {
  for (const Words& architecture : other_architectures()) {
    train(architecture + Words{"--max_iters=2", "--val_images_use=0", "--gpuid=-1"});
    for (const Words& how :
         {Words{"--beam_size=2", "--no_repeat_trigrams"}, Words{"--sample_max=0"}}) {
      const Words command = Words{"caption",         "--model",    kLast,    "--batch_size=4",
                                  "--max_length=18", "--n_best=2", "--json", "shapes/images"} +
                            how;
      const Outcome replayed = run(command);
      ASSERT_EQ(replayed.status, 0) << replayed.err;
      EXPECT_EQ(replayed.out, run(command + Words{"--cuda_graphs=0"}).out);
    }
  }
}

TEST_P(ReplayOnGpu, AutotuneAndDebugSyncChangeOnlyRounding) {
  const Words settings{"--max_iters=3", "--finetune_cnn_after=1", "--precision=fp32", "--optim=sgd",
                       "--micro_batch=2"};
  const double usual = train(settings)["val_loss"];
  EXPECT_NEAR(train(settings + Words{"--autotune"})["val_loss"], usual, 1e-4);
  EXPECT_EQ(train(settings + Words{"--debug_sync"})["val_loss"], usual);
}

INSTANTIATE_TEST_SUITE_P(On, ReplayOnGpu, ::testing::Values("emulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

class SteadyStep : public TinyRunEmulated {
 protected:
  /// What ten more steps add to the emulator's counts.
  std::map<std::string, int64_t> ten_steps(const Words& flags) {
    launch.environment["LIMN_EMULATED_COUNTS"] = "counts.json";
    std::map<std::string, int64_t> counts;
    for (const int sign : {-1, 1}) {
      std::filesystem::remove(folder / "features");
      // Two captions an image always make 64 rows.
      train(Words{"--batch_size=2", "--val_images_use=0",
                  sign < 0 ? "--max_iters=5" : "--max_iters=15"} +
            flags);
      const Json counted = read_json("counts.json");
      for (const auto& count : counted.items())
        counts[count.key()] += sign * count.value().get<int64_t>();
    }
    return counts;
  }
};

TEST_F(SteadyStep, IsOneGraphLaunchWithNoAllocationAndNoWait) {
  for (const char* kind : {"--finetune_cnn_after=-1", "--feature_cache=features"}) {
    auto counts = ten_steps({kind});
    EXPECT_EQ(counts["graph_launches"], 10) << kind;
    EXPECT_EQ(counts["single_launches"], 0) << kind;
    EXPECT_EQ(counts["allocations"], 0) << kind;
    EXPECT_EQ(counts["waits"], 0) << kind;
    EXPECT_LE(counts["paces"], 10) << kind;
  }
}

TEST_F(SteadyStep, OfFineTuningWaitsForTheLastUpdateOnlyAfterItsConvolutions) {
  auto counts = ten_steps({"--finetune_cnn_after=0"});
  EXPECT_EQ(counts["graph_launches"], 20);
  EXPECT_EQ(counts["single_launches"], 10);
  EXPECT_EQ(counts["allocations"], 0);
  EXPECT_EQ(counts["waits"], 0);
}

TEST_F(SteadyStep, OfASearchIsReplayedFromTheThirdBatchOn) {
  train({"--max_iters=1", "--val_images_use=0"});
  launch.environment["LIMN_EMULATED_COUNTS"] = "counts.json";
  ASSERT_EQ(run({"caption", "--model", kLast, "--batch_size=4", "--max_length=16", "shapes/images"})
                .status,
            0);
  EXPECT_EQ(read_json("counts.json")["graph_launches"], 3);
}

TEST_F(SteadyStep, OfCocoBestAtFullSizeHasFewLaunchesAndBytes) {
  launch.environment["LIMN_EMULATED_COUNTS"] = "counts.json";
  launch.environment["LIMN_EMULATED_DRY"] = "1";
  const Json cached = run_json({"bench", "--config=coco-best", "--jobs=cached", "--seconds=0",
                                "--num_images=64", "--by_op", "--cuda_graphs=0"})["jobs"]["cached"];
  EXPECT_LE(cached["gigabytes"], 6.5);
  // Two steps warm up, two are timed, and one is profiled. The model's start is counted too.
  ASSERT_EQ(cached["steps"], 2);
  EXPECT_LE(read_json("counts.json")["single_launches"], 5 * 450);
}

TEST_F(SteadyStep, LaunchesEachKernelWithoutGraphs) {
  auto counts = ten_steps({"--cuda_graphs=0"});
  EXPECT_EQ(counts["graph_launches"], 0);
  EXPECT_GT(counts["single_launches"], 1000);
  EXPECT_EQ(counts["allocations"], 0);
}

TEST_F(SteadyStep, UploadsPixelsAsBytesAndNoFeaturesAtAll) {
  const int64_t indices =
      ten_steps({"--feature_cache=features", "--cnn_width=0.05"})["uploaded_bytes"];
  // Both batches have as many small arrays, and pixels are padded to 256 bytes.
  EXPECT_EQ(ten_steps({})["uploaded_bytes"] - indices,
            10 * round_up(int64_t{2} * 3 * 36 * 36, 256));
}

using FeaturesOnTheCard = TinyRunEmulated;

TEST_F(FeaturesOnTheCard, TrainAsThoseFromTheFileDo) {
  const Words settings{"--feature_cache=features", "--max_iters=4"};
  EXPECT_THAT(run(train_command(settings)).err, HasSubstr("the features stay on the card"));
  train(settings + Words{"--gpuid=-1", "--id=other", "--feature_cache=cpu"});
  const Json there = read_json("model_id.json")["loss_history"];
  const Json here = read_json("model_idother.json")["loss_history"];
  for (const char* step : {"0", "1", "2", "3"}) EXPECT_NEAR(there.at(step), here.at(step), 0.02);
}

TEST_F(FeaturesOnTheCard, ComeFromTheFileWhenTheyDoNotFit) {
  ASSERT_EQ(run_limn({"synth", "--num_images=1200", "--image_size=48"}, launch).status, 0);
  prepare({});
  const Words settings{"--feature_cache=features", "--cnn_width=0.125",  "--precision=fp32",
                       "--micro_batch=1",          "--val_images_use=0", "--max_iters=2"};
  // The CPU computes them sooner.
  train(settings + Words{"--gpuid=-1"});
  EXPECT_THAT(run(train_command(settings + Words{"--id=roomy"})).err,
              HasSubstr("stay on the card"));

  // The smallest card that holds the run has under 1 MiB to spare, and the features take over 2.
  Outcome tight{.status = 1};
  for (int mebibytes = 49; tight.status != 0 && mebibytes < 80; ++mebibytes) {
    launch.environment["LIMN_EMULATED_MEMORY_MIB"] = std::to_string(mebibytes);
    tight = run(train_command(settings));
  }
  EXPECT_THAT(tight.err, HasSubstr("read from the file at each step"));
  EXPECT_TRUE(read_tensors("model_id.last.safetensors") ==
              read_tensors("model_idroomy.last.safetensors"));
}

}  // namespace
}  // namespace limn::test
