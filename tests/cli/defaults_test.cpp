// What limn chooses from the data, and what a saved model does not let flags change.
#include <fmt/format.h>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class Defaults : public TinyRun {
 protected:
  /// Prepares the shapes with this caption for each, by number.
  Json prepare_table(const std::function<std::string(int)>& caption, const Words& flags) const {
    std::string text;
    for (int i = 1; i <= 20; ++i) text += fmt::format("{:06}.png,{}\n", i, caption(i));
    folder.write("table.csv", text);
    const Outcome outcome =
        run_limn(Words{"prepro", "--captions=table.csv", "--json", "--num_val=5",
                       "--images_root=shapes/images", "--image_size=36"} +
                     flags,
                 launch);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json::parse(outcome.out);
  }
  Json saved_setting(const std::string& name) const {
    return read_metadata(kLast)["settings"][name];
  }
};

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST_F(Defaults, AreNeuralTalk2sWhereThoseLoseLittle) {
  const Json result =
      prepare_table([](int i) { return i == 1 ? "a rare red shape" : "a big red shape"; }, {});
  EXPECT_EQ(result["word_count_threshold"], 5);
  EXPECT_EQ(result["max_length"], 16);
  EXPECT_GT(result["unk_rate"], 0);
}

TEST_F(Defaults, MoveJustFarEnoughToKeepWordsAndEndings) {
  // Five words occur four times each. One caption in twenty is 5%, and so too many to cut.
  const auto caption = [](int i) { return fmt::format("n{}{}", i % 5, repeated(" a", i)); };
  const Json chosen = prepare_table(caption, {});
  EXPECT_EQ(chosen["word_count_threshold"], 3);
  EXPECT_EQ(chosen["max_length"], 21);
  EXPECT_EQ(chosen["cut_rate"], 0);

  const Json given = prepare_table(caption, {"--word_count_threshold=5", "--max_length=16"});
  EXPECT_EQ(given["vocab_size"], 2);
  EXPECT_EQ(given["cut_rate"], 0.25);
}

TEST_F(Defaults, SayUnkOnlyWhenAskedTo) {
  prepare_table([](int i) { return fmt::format("a n{}", i); }, {"--word_count_threshold=5"});
  const auto says_unk = [&](const Words& flags) {
    return eval(flags + Words{"--split=val"})["predictions"].dump().find("UNK") !=
           std::string::npos;
  };
  train({"--max_iters=30"});
  EXPECT_THAT(read_json("model_id.json")["val_predictions"].dump(), Not(HasSubstr("UNK")));
  EXPECT_FALSE(says_unk({}));
  EXPECT_TRUE(says_unk({"--no_unk=0"}));
  train({"--max_iters=30", "--no_unk=0"});
  EXPECT_TRUE(says_unk({}));
}

TEST_F(Defaults, BanUnkInAModelThatWasSavedWhileItWasAllowed) {
  folder.write(kLast,
               read_file(source_folder() / "data/fixtures/format1/model_idlstm.last.safetensors"));
  ASSERT_EQ(saved_setting("no_unk"), 0);
  run_json({"train", "--resume", "--max_iters=201"});
  EXPECT_EQ(saved_setting("no_unk"), 1);
}

TEST_F(Defaults, ValidateOnceAnEpoch) {
  const Json result = train({"--max_epochs=3", "--batch_size=5"});
  const Json losses = read_json("model_id.json")["val_loss_history"];
  ASSERT_EQ(losses.size(), 3U);
  EXPECT_EQ(result["best_score"], *std::min_element(losses.begin(), losses.end()));
  EXPECT_EQ(result["best_score"], losses[result["best_iter"].dump()]);
  EXPECT_EQ(saved_setting("frequency_bias"), 1);
  train({"--max_epochs=3", "--batch_size=5", "--save_checkpoint_every=2500"});
  EXPECT_EQ(read_json("model_id.json")["val_loss_history"].size(), 1U);
  train({"--max_iters=0", "--val_images_use=0"});
  EXPECT_EQ(saved_setting("save_checkpoint_every"), 2500);
}

TEST_F(Defaults, FitARecipesWarmUpButNotATypedOne) {
  const Words recipe{"--config=flickr8k-best", "--batch_size=2", "--val_images_use=0",
                     "--self_critical_after=4", "--max_epochs=10"};
  train(recipe);
  EXPECT_EQ(saved_setting("warmup_iters"), 2);
  train(recipe + Words{"--resume", "--max_epochs=11"});
  EXPECT_EQ(saved_setting("warmup_iters"), 2);
  train(recipe + Words{"--warmup_iters=150", "--max_iters=1"});
  EXPECT_EQ(saved_setting("warmup_iters"), 150);
}

TEST_F(Defaults, FitARecipesBatchButNotATypedOne) {
  folder.write("recipe.toml", "batch_size = 16\nmin_epoch_steps = 4\n");
  Words command = train_command({"--config=recipe.toml", "--max_iters=1"});
  run_json(command);
  EXPECT_EQ(saved_setting("batch_size"), 4);
  std::erase(command, "--batch_size=4");
  for (const Words& more : {Words{}, Words{"--resume", "--max_iters=2"}}) {
    run_json(command + more);
    EXPECT_EQ(saved_setting("batch_size"), 2);
  }
}

TEST_F(Defaults, AnEncoderIsKnownByItsWeightsAndNotByItsFolder) {
  const auto place = [&](const std::string& fixture, const Path& name) {
    make_folder(folder / name);
    copy(source_folder() / "data/fixtures/architectures" / fixture, folder / name);
  };
  place("resnet_sharded", "a/encoder");
  place("resnet_sharded", "moved/weights");
  place("vit_scalar_mean", "b/encoder");
  train({"--cnn_model=a/encoder", "--cnn_width=1", "--max_iters=1"});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(failure({"train", "--resume", "--cnn_model=b/encoder"}, 2),
                HasSubstr("--cnn_model b/encoder"));
    run_json({"train", "--resume", "--cnn_model=moved/weights"});
    std::filesystem::remove_all(folder / "a");
  }
}

TEST_F(Defaults, NoFlagChangesASavedModelsArchitecture) {
  train({"--max_iters=1"});
  const std::string saved = read_file(folder / kLast);
  for (const Words& from : {Words{"--resume"}, Words{"--start_from", kLast}}) {
    for (const std::string flag : {"--decoder=attention", "--rnn_size=32", "--num_layers=2",
                                   "--crop_size=36", "--cnn_model=random:resnet18"}) {
      EXPECT_THAT(failure(train_command(from + Words{flag, "--max_iters=2"}), 2),
                  HasSubstr(flag.substr(0, flag.find('='))));
    }
  }
  EXPECT_TRUE(read_file(folder / kLast) == saved);
  train({"--resume", "--max_iters=2", "--decoder=lstm", "--num_layers=1",
         "--cnn_model=random:vgg16"});
}

}  // namespace
}  // namespace limn::test
