// Signals, closed pipes and closed streams.
#include <chrono>
#include <csignal>
#include <thread>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class Signals : public TinyRun {
 protected:
  /// `script` is given limn's command as "$@".
  static Words in_shell(const std::string& script, const Words& arguments) {
    return Words{"bash", "-c", script, "bash"} + limn_command(arguments);
  }
  Words endless() const { return train_command({"--save_checkpoint_every=1000000"}); }
};

TEST_F(Signals, EachFinishesTheStepAndSaves) {
  const std::map<int, std::string> names{
      {SIGHUP, "SIGHUP"}, {SIGUSR2, "SIGUSR2"}, {SIGXCPU, "SIGXCPU"}, {SIGALRM, "SIGALRM"}};
  for (const auto& entry : names) {
    Process process(Words{"env", "--default-signal"} + limn_command(endless()), launch);
    ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
    process.send(entry.first);
    const Outcome outcome = process.finish();
    EXPECT_EQ(outcome.status, 128 + entry.first);
    EXPECT_THAT(outcome.err, HasSubstr("stopped by " + entry.second + "; iteration"));
    EXPECT_GT(read_metadata(kLast)["iter"], 0);
  }
}

TEST_F(Signals, NohupStillOutlivesItsTerminal) {
  Process process(Words{"nohup"} + limn_command(endless()), launch);
  ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
  process.send(SIGHUP);
  process.send(SIGTERM);
  EXPECT_EQ(process.finish().status, 128 + SIGTERM);
}

TEST_F(Signals, AStormDuringATransformersStepLeavesItExact) {
  const Words transformer{"--decoder=transformer", "--input_encoding_size=256",
                          "--num_layers=1",        "--batch_size=10",
                          "--seq_per_img=10",      "--val_images_use=0",
                          "--learning_rate=0.0001"};
  Process process(limn_command(endless() + transformer), launch);
  ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
  for (int i = 0; i < 400; ++i) {
    process.send(SIGUSR1);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  ASSERT_EQ(process.finish().status, 128 + SIGUSR1);
  train(transformer + Words{"--id=whole", "--max_iters", read_metadata(kLast)["iter"].dump()});
  EXPECT_TRUE(read_tensors(kLast) == read_tensors("model_idwhole.last.safetensors"));
}

TEST_F(Signals, ASecondCtrlCEndsAStepThatWouldTakeMinutes) {
  const Words wide{"--cnn_width=0.25", "--val_images_use=0"};
  train(wide + Words{"--max_iters=1"});
  const std::string saved = read_file(folder / kLast);
  Process process(
      limn_command(train_command(wide + Words{"--resume", "--max_iters=2", "--batch_size=30000",
                                              "--micro_batch=1", "--finetune_cnn_after=0"})),
      launch);
  ASSERT_TRUE(process.wait_for_log("curves and sample captions"));
  std::this_thread::sleep_for(std::chrono::seconds(1));
  process.send(SIGINT);
  ASSERT_TRUE(process.wait_for_log("A second Ctrl-C"));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  process.send(SIGINT);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_THAT(outcome.err, HasSubstr("ended at once"));
  EXPECT_TRUE(read_file(folder / kLast) == saved);
}

TEST_F(Signals, AClosedPipeSavesTheRun) {
  const std::string script =
      R"("$@" 2>&1 | grep -q -m 1 'iteration 0: loss'; exit ${PIPESTATUS[0]})";
  // The log must go on writing for the run to notice that nobody reads it.
  const Outcome outcome =
      Process(in_shell(script, train_command({"--save_checkpoint_every=50"})), launch).finish();
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_EQ(read_metadata(kLast)["iter"], read_json("model_id.json")["iter"]);
  EXPECT_FALSE(exists(folder / "model_id.lock"));
}

TEST_F(Signals, AClosedPipeCostsEvalNoFilesAndGetsNoComplaint) {
  train({"--max_iters=1"});
  const std::string script = R"(exec > >(true); wait $!; exec "$@")";
  const Outcome outcome =
      Process(in_shell(script, Words{"eval", "--model", kLast} + device_flags), launch).finish();
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_THAT(outcome.err, Not(HasSubstr("limn: ")));
  EXPECT_EQ(read_json("vis/vis.json").size(), 5U);
}

TEST_F(Signals, NoLogLineLandsInAFileWhenStreamsAreClosed) {
  const Words prepro{"prepro",
                     "--captions=shapes/captions.json",
                     "--images_root=shapes/images",
                     "--num_val=5",
                     "--num_test=5",
                     "--image_size=36",
                     "--word_count_threshold=0"};
  const std::string h5 = read_file(folder / "data.h5");
  const std::string listing = read_file(folder / "data.json");
  const Words training = train_command({"--max_iters=2", "--feature_cache=features"});
  ASSERT_EQ(run_limn(training, launch).status, 0);
  const std::string features = read_file(folder / "features");
  for (const std::string closing : {"2>&-", ">&- 2>&-", "<&- >&- 2>&-"}) {
    remove(folder / "features");
    for (const Words& command : {prepro, training})
      EXPECT_EQ(Process(in_shell("exec \"$@\" " + closing, command), launch).finish().status, 0);
    EXPECT_TRUE(read_file(folder / "data.h5") == h5) << closing;
    EXPECT_EQ(read_file(folder / "data.json"), listing) << closing;
    // The cache's header names the HDF5 file's time, and its rows follow.
    EXPECT_TRUE(read_file(folder / "features").substr(56) == features.substr(56)) << closing;
  }
}

}  // namespace
}  // namespace limn::test
