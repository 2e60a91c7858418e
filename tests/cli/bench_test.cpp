#include <sched.h>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

const Words kSmall{"bench",
                   "--cnn_width=0.01",
                   "--crop_size=32",
                   "--rnn_size=16",
                   "--input_encoding_size=16",
                   "--batch_size=2",
                   "--seq_per_img=2",
                   "--seconds=0"};

using BenchOnDevice = TinyRunOnEveryDevice;
using Bench = TinyRun;

TEST_P(BenchOnDevice, TimesEachJobAndItsOwnOps) {
  make_folder(folder / "tmp");
  launch.environment["TMPDIR"] = folder / "tmp";
  const Json jobs = run_json(
      kSmall + Words{"--num_images=8", "--image_size=36", "--vocab_size=50", "--by_op"})["jobs"];
  ASSERT_EQ(jobs.size(), 5U);
  for (const Json& job : jobs) {
    EXPECT_NEAR(job["images_per_s"].get<double>() * job["step_ms"].get<double>(), 2000, 1e-6);
  }
  const auto calls = [&](const char* job, const std::string& op) {
    int count = 0;
    for (const Json& entry : jobs[job]["ops"]) {
      if (entry["op"].get<std::string>().starts_with(op + "(")) count += entry["calls"].get<int>();
    }
    return count;
  };
  EXPECT_EQ(calls("cached", "conv2d"), 0);
  EXPECT_EQ(calls("cached", "optimizer_step"), 2);
  EXPECT_EQ(calls("frozen", "conv2d"), 13);
  EXPECT_EQ(calls("frozen", "conv2d_backward_filter"), 0);
  EXPECT_EQ(calls("finetune", "conv2d_backward_filter"), 13);
  EXPECT_GT(calls("caption", "extend_beams"), 0);
  EXPECT_TRUE(is_empty(folder / "tmp"));
}

TEST_P(BenchOnDevice, TimesEveryArchitectureAndSelfCriticalSteps) {
  for (const Words& architecture : other_architectures()) {
    const Json jobs =
        run_json(kSmall + architecture +
                 Words{"--num_images=4", "--image_size=36", "--vocab_size=10", "--by_op",
                       "--jobs=self_critical,finetune", "--self_critical_samples=2"})["jobs"];
    EXPECT_THAT(
        jobs["self_critical"]["ops"].dump(),
        AllOf(HasSubstr("sample("), HasSubstr("attention_backward("), Not(HasSubstr("conv2d("))));
    EXPECT_THAT(jobs["finetune"]["ops"].dump(),
                AllOf(HasSubstr("scale_columns("),
                      HasSubstr(architecture[0].ends_with("resnet18") ? "conv2d_backward_filter("
                                                                      : "gelu_backward(")));
  }
}

LIMN_TEST_ON_EVERY_BACKEND(BenchOnDevice);

const Words kNoise{"--num_images=8", "--image_size=36", "--vocab_size=50"};

TEST_F(Bench, GivesEachOpsFloorAtTheMeasuredPeak) {
  const Json result = run_json(kSmall + kNoise + Words{"--jobs=frozen", "--by_op"});
  const double peak = result["peak"]["gflop_per_s"];
  const Json& job = result["jobs"]["frozen"];
  std::map<std::string, double> floors;
  double total = 0;
  for (const Json& entry : job["ops"]) total += floors[entry["op"]] = entry["floor_ms"];
  EXPECT_NEAR(job["floor_ms"].get<double>() / total, 1, 1e-9);
  const double first_layer = floors.at(
      "conv2d(input fp32[2, 32, 32, 3], filter fp32[8, 3, 3, 3], bias fp32[8], out fp32[2, 32, 32, "
      "8])");
  EXPECT_NEAR(first_layer * peak * 1e6, 2.0 * (2 * 32 * 32 * 8) * 27, 1);
  EXPECT_THAT(run(kSmall + kNoise + Words{"--jobs=frozen"}).out,
              AllOf(HasSubstr("GFLOP/s"), HasSubstr("ms a step, floor")));
}

TEST_F(Bench, TakesItsThreadsFromTheAffinityMaskUnlessTold) {
  const auto processor = [&](const Words& prefix, const Words& flags) -> std::string {
    const Words pinned{"env",     "-u", "OMP_NUM_THREADS",
                       "taskset", "-c", std::to_string(sched_getcpu())};
    const Words bench = kSmall + kNoise + Words{"--gpuid=-1", "--jobs=loader", "--json"} + flags;
    const Outcome outcome = Process(pinned + prefix + limn_command(bench), launch).finish();
    return Json::parse(outcome.out)["peak"]["processor"];
  };
  EXPECT_THAT(processor({}, {}), HasSubstr(", 1 x "));
  EXPECT_THAT(processor({"env", "OMP_NUM_THREADS=2"}, {}), HasSubstr(", 2 x "));
  EXPECT_THAT(processor({"env", "OMP_NUM_THREADS=2"}, {"--threads=3"}), HasSubstr(", 3 x "));
}

TEST_F(Bench, TimesEveryRecipeWithoutANetwork) {
  launch.environment["HF_HUB_OFFLINE"] = "1";
  launch.environment["HF_HUB_CACHE"] = folder / "empty";
  std::map<std::string, Json> results;
  for (const auto& file : std::filesystem::directory_iterator(source_folder() / "data/recipes")) {
    if (is_for_another_task(file)) continue;
    const std::string recipe = file.path().stem();
    // A pretrained captioner has no random twin, so the tiny one stands in for it.
    const Words tiny{"bench", "--seconds=0", "--start_from",
                     source_folder() / "data/fixtures/smolvlm/model"};
    const bool is_pretrained = recipe == "finetune" || recipe.ends_with("-smolvlm");
    results[recipe] = run_json((is_pretrained ? tiny : kSmall) +
                               Words{"--config", recipe, "--num_images=4", "--vocab_size=10"});
    EXPECT_GT(results[recipe]["jobs"]["finetune"]["images_per_s"], 0) << recipe;
  }
  EXPECT_EQ(results["coco-best"]["model"]["encoder"], "dinov2");
  EXPECT_EQ(results["coco-best"]["model"]["decoder"], "attention");
  EXPECT_TRUE(results["coco-best"]["jobs"].contains("self_critical"));
  EXPECT_FALSE(results["flickr8k-baseline"]["jobs"].contains("self_critical"));
}

TEST_F(Bench, GivesDinoV2BaseItsOwnWidthAndHeads) {
  const Json result =
      run_json({"bench", "--cnn_model=facebook/dinov2-base", "--crop_size=14", "--rnn_size=8",
                "--input_encoding_size=8", "--batch_size=1", "--num_images=1", "--vocab_size=10",
                "--seconds=0", "--jobs=finetune", "--by_op"});
  EXPECT_THAT(result["jobs"]["finetune"]["ops"].dump(),
              AllOf(HasSubstr("fp32[3072, 768]"), HasSubstr("statistics fp32[2, 12]")));
}

TEST_F(Bench, TimesTheModelThatARecipeStartsFrom) {
  train(other_architectures()[0] + Words{"--id=frozen", "--max_iters=1"});
  const Json result = run_json({"bench", "--config=coco-neuraltalk2-finetune", "--num_images=4",
                                "--vocab_size=10", "--seconds=0", "--jobs=frozen"});
  EXPECT_EQ(result["model"]["encoder"], "resnet18");
  EXPECT_EQ(result["model"]["decoder"], "attention");
}

TEST_F(Bench, TakesAUsersDataAndNamesAWrongJob) {
  const Outcome outcome =
      run(kSmall + Words{"--input_h5=data.h5", "--input_json=data.json", "--jobs=frozen,loader"});
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("loader"), HasSubstr("frozen"), Not(HasSubstr("cached"))));
  EXPECT_THAT(failure(kSmall + Words{"--jobs=froze"}, 2),
              HasSubstr("some of loader, features, caption"));
  EXPECT_THAT(failure(kSmall + Words{"--input_h5=data.h5"}, 2), HasSubstr("go together"));
}

}  // namespace
}  // namespace limn::test
