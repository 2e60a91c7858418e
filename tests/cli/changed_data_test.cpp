// Data that changes under a run, or between a run and its resumption.
#include <algorithm>
#include <csignal>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEarlier = "model_id.earlier1.safetensors";

class ChangedData : public TinyRun {
 protected:
  /// Writes into the file where it lies, as cp and dd do.
  void overwrite(const std::string& contents, File::Mode mode) const {
    File(folder / "data.h5", mode).write_at(0, std::as_bytes(std::span(contents)));
  }
  Words endless() const { return limn_command(train_command({"--save_checkpoint_every=1000000"})); }

  /// Steps so large that the model gets worse.
  Outcome spoil(const Words& flags) const {
    return run(Words{"train", "--resume", "--max_iters=44", "--optim=sgdm", "--optim_alpha=0",
                     "--grad_clip=100", "--learning_rate=6"} +
               flags + Words{"--json"});
  }
};

TEST_F(ChangedData, AnyOverwritingOfThePixelsStopsTheRunAndSavesIt) {
  const std::string original = read_file(folder / "data.h5");
  constexpr size_t kLastImage = 8192 + 19 * 3 * 36 * 36;
  std::string other = original;
  std::reverse(other.begin() + 8192, other.begin() + kLastImage);
  std::string one_pixel = original;
  one_pixel[kLastImage] ^= 1;
  for (const auto& change :
       std::vector<std::function<void()>>{[&] { overwrite(other, File::Mode::kReplace); },
                                          [&] { overwrite(one_pixel, File::Mode::kUpdate); },
                                          [&] { overwrite("", File::Mode::kReplace); }}) {
    Process process(endless(), launch);
    ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
    change();
    ASSERT_TRUE(process.wait_for_log("data.h5 was overwritten while it was in use; iteration"));
    EXPECT_EQ(process.finish().status, 1);

    overwrite(original, File::Mode::kReplace);
    train({"--id=whole", "--max_iters", read_metadata(kLast)["iter"].dump()});
    EXPECT_TRUE(read_tensors(kLast) == read_tensors("model_idwhole.last.safetensors"));
  }
}

TEST_F(ChangedData, TouchingOrReplacingTheFileDisturbsNoRun) {
  Process process(limn_command(train_command({"--max_iters=300", "--save_checkpoint_every=300"})),
                  launch);
  ASSERT_TRUE(process.wait_for_log("iteration 0: loss"));
  process.send(SIGSTOP);
  fs::last_write_time(folder / "data.h5", fs::file_time_type::clock::now());
  prepare({"--image_size=40"});
  process.send(SIGCONT);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(ChangedData, AWorseModelDoesNotReplaceTheBestAfterTheSplitHasMoved) {
  const Json first = train({"--max_iters=40"});
  const std::string best = read_file(folder / kBest);
  Json captions = read_json("shapes/captions.json");
  std::reverse(captions["images"].begin(), captions["images"].end());
  folder.write("shapes/captions.json", captions.dump());
  prepare({});

  const Outcome outcome = spoil({});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json result = Json::parse(outcome.out);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("do not compare"), HasSubstr("are left out")));
  EXPECT_TRUE(read_file(folder / kBest) == best);
  EXPECT_TRUE(read_file(folder / kEarlier) == best);
  EXPECT_EQ(result["best_iter"], first["best_iter"]);
  EXPECT_NE(result["best_score"], first["best_score"]);
  EXPECT_GT(result["val_loss"], result["best_score"]);
}

TEST_F(ChangedData, TheBestIsScoredAgainOnChangedReferences) {
  fs::copy(folder / "shapes/captions.json", folder / "references.json");
  const Json first = train({"--max_iters=40", "--references=references.json"});
  const std::string best = read_file(folder / kBest);
  Json captions = read_json("references.json");
  for (Json& annotation : captions["annotations"])
    annotation["caption"] = annotation["caption"].get<std::string>() + " on a plain ground";
  folder.write("references.json", captions.dump());

  const Json again = run_json({"train", "--resume"});
  const Json scored = run_json(
      {"eval", "--model", kBest, "--split=val", "--beam_size=1", "--references=references.json"});
  EXPECT_EQ(again["best_metric"], "CIDEr");
  EXPECT_NE(again["best_score"], first["best_score"]);
  EXPECT_NEAR(again["best_score"], scored["metrics"]["CIDEr"], 1e-9);
  EXPECT_TRUE(read_file(folder / kEarlier) == best);
}

TEST_F(ChangedData, ScoringTheBestAgainLeavesTheRunExact) {
  const Words settings{"--finetune_cnn_after=3", "--learning_rate=0.2"};
  train(settings + Words{"--max_iters=12", "--id=whole"});
  train(settings + Words{"--max_iters=1"});
  const std::string early = read_file(folder / kBest);
  for (const char* stop : {"2", "8", "12"}) {
    folder.write(kBest, early);
    run_json(
        {"train", "--resume", "--max_iters", stop, "--val_images_use", stop[0] == '8' ? "3" : "4"});
  }
  EXPECT_TRUE(read_tensors(kLast) == read_tensors("model_idwhole.last.safetensors"));
}

TEST_F(ChangedData, TheSameDataPreparedAgainChangesNothing) {
  const Json first = train({"--max_iters=4"});
  prepare({});
  EXPECT_EQ(run_json({"train", "--resume"})["best_score"], first["best_score"]);
  EXPECT_FALSE(exists(folder / kEarlier));
}

TEST_F(ChangedData, AnotherRunsJsonIsRefusedWithOrWithoutIds) {
  prepare({"--word_count_threshold=30", "--output_h5=few.h5", "--output_json=few.json"});
  const Words mixed = train_command({"--input_h5=few.h5", "--max_iters=1"});
  EXPECT_THAT(failure(mixed), HasSubstr("few.h5 and data.json do not belong together"));

  Json json = read_json("data.json");
  json.erase("pair_id");
  folder.write("data.json", json.dump());
  EXPECT_THAT(failure(mixed), HasSubstr("match none of their image's captions"));
  train({"--max_iters=1"});

  for (Json& image : json["images"]) image.erase("captions");
  folder.write("data.json", json.dump());
  EXPECT_THAT(failure(mixed), HasSubstr("the labels use only the first"));
  train({"--max_iters=1"});
}

TEST_F(ChangedData, TheJsonOpensWhateverItsWhiteSpace) {
  const Json json = read_json("data.json");
  const Json expected = train({"--max_iters=2", "--language_eval"});
  for (const std::string& text :
       {json.dump(), json.dump(1, '\t'), "\xEF\xBB\xBF\r\n" + json.dump(4)}) {
    folder.write("data.json", text);
    EXPECT_EQ(train({"--max_iters=2", "--language_eval"})["best_score"], expected["best_score"]);
  }
}

}  // namespace
}  // namespace limn::test
