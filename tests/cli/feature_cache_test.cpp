#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class FeatureCache : public TinyRun {
 protected:
  /// Trains from the cache, and returns the log.
  std::string log_of(const Words& flags) const {
    const Outcome outcome =
        run(train_command(Words{"--feature_cache=features", "--max_iters=3"} + flags));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  }
  std::string cache_bytes() const { return read_file(folder / "features"); }
};

TEST_F(FeatureCache, TrainsAsPixelsDoWithoutAugmentationOrDropout) {
  const Words plain{"--max_iters=6", "--augment=none", "--cnn_dropout=0", "--optim=sgd"};
  const double from_pixels = train(plain)["val_loss"];
  EXPECT_NEAR(train(plain + Words{"--feature_cache=features"})["val_loss"], from_pixels, 1e-5);
}

TEST_F(FeatureCache, HoldsGridsInSixteenBitsAndLendsTheirVectors) {
  const Words resnet{"--cnn_model=random:resnet18", "--cnn_width=0.125", "--crop_size=36"};
  const Words plain = resnet + Words{"--decoder=attention", "--max_iters=6", "--augment=none",
                                     "--cnn_dropout=0", "--optim=sgd"};
  const double from_pixels = train(plain)["val_loss"];
  EXPECT_NEAR(train(plain + Words{"--feature_cache=features"})["val_loss"], from_pixels, 1e-4);
  const size_t two_by_two = cache_bytes().size();
  EXPECT_THAT(log_of(resnet), HasSubstr("reusing 15 images, computing 0"));

  EXPECT_THAT(log_of(plain + Words{"--grid_size=1"}), HasSubstr("computing 15"));
  EXPECT_EQ(two_by_two - cache_bytes().size(), 15U * 3 * 64 * 2);
}

TEST_F(FeatureCache, IsReusedEvenAfterTheDataIsMadeAgain) {
  EXPECT_THAT(log_of({}),
              AllOf(HasSubstr("reusing 0 images, computing 15"), HasSubstr("evaluation crop")));
  EXPECT_THAT(log_of({"--learning_rate=0.1"}), HasSubstr("reusing 15 images, computing 0"));
  prepare({"--max_length=5"});
  EXPECT_THAT(log_of({}), HasSubstr("reusing 15 images, computing 0"));
}

TEST_F(FeatureCache, IsRebuiltForOtherWeightsPreprocessingOrPixels) {
  const auto rebuilt_for = [](const std::string& cause) {
    return AllOf(HasSubstr("was made from other " + cause), HasSubstr("computing 15"));
  };
  log_of({});
  EXPECT_THAT(log_of({"--seed=2"}), rebuilt_for("weights"));
  EXPECT_THAT(log_of({"--seed=2", "--crop_size=33"}), rebuilt_for("preprocessing"));

  // One pixel of a train image changes, and the file keeps its size and its time.
  const auto time = std::filesystem::last_write_time(folder / "data.h5");
  std::string bytes = read_file(folder / "data.h5");
  bytes[bytes.size() * 3 / 4] ^= 1;
  folder.write("data.h5", bytes);
  std::filesystem::last_write_time(folder / "data.h5", time);
  EXPECT_THAT(log_of({"--seed=2", "--crop_size=33"}), rebuilt_for("images"));
}

TEST_F(FeatureCache, ContinuesAfterAnInterruptionAndMendsDamage) {
  log_of({});
  const std::string whole = cache_bytes();
  folder.write("features", whole.substr(0, whole.size() * 3 / 5));
  EXPECT_THAT(log_of({}), HasSubstr("reusing 8 images, computing 7"));
  EXPECT_TRUE(cache_bytes() == whole);

  std::string damaged = whole;
  damaged[100] ^= 1;
  folder.write("features", damaged);
  EXPECT_THAT(log_of({}), HasSubstr("reusing 11 images, computing 4"));
  EXPECT_TRUE(cache_bytes() == whole);
}

TEST_F(FeatureCache, NeverOverwritesAnotherKindOfFile) {
  const std::string data = read_file(folder / "data.h5");
  EXPECT_THAT(failure(train_command({"--feature_cache=data.h5"})),
              HasSubstr("is not a feature cache"));
  EXPECT_TRUE(read_file(folder / "data.h5") == data);
}

TEST_F(FeatureCache, IsBypassedOnceFineTuningStarts) {
  EXPECT_THAT(log_of({"--finetune_cnn_after=1", "--cnn_learning_rate=0.01"}),
              HasSubstr("bypassed"));
  EXPECT_NEAR(read_json("model_id.json")["val_loss_history"]["3"], eval({"--split=val"})["loss"],
              1e-5);
}

TEST_F(FeatureCache, IsSuggestedOnceWhereItWouldHelp) {
  const std::string advice = "--feature_cache FILE would";
  const std::string log = run(train_command({"--max_iters=8"})).err;
  EXPECT_THAT(log, HasSubstr(advice));
  EXPECT_EQ(log.find(advice), log.rfind(advice));
  EXPECT_THAT(log_of({}), Not(HasSubstr(advice)));
  EXPECT_THAT(run(train_command({"--max_iters=3", "--finetune_cnn_after=0"})).err,
              Not(HasSubstr(advice)));
}

}  // namespace
}  // namespace limn::test
