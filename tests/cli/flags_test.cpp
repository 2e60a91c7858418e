#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class Flags : public TinyRun {
 protected:
  Json options_from(const Words& flags) const {
    train(Words{"--max_iters=0"} + flags);
    return read_json("model_id.json")["opt"];
  }
};

TEST_F(Flags, TakeEverySpelling) {
  const Json options = options_from({"-seed", "1e3", "--grad-clip=0.5", "-finetune-cnn_after", "-1",
                                     "--freeze_projection", "-language_eval", "1", "-id", "",
                                     "-cnn_proto", "anything", "-backend", "nn"});
  EXPECT_EQ(options["seed"], 1000);
  EXPECT_EQ(options["grad_clip"], 0.5);
  EXPECT_EQ(options["freeze_projection"], 1);
  EXPECT_EQ(options["language_eval"], 1);
}

TEST_F(Flags, ComeFromAConfigFileUnlessTyped) {
  folder.write(
      "run.toml",
      "\xEF\xBB\xBFseed = 5  # why not\r\nbatch_size = 9\r\n[optimiser]\r\noptim = 'sgd'\r\n"
      "cnn-learning-rate = 2.5e-6\r\nlanguage_eval = true\r\n");
  const Json options = options_from({"--config", "run.toml"});
  EXPECT_EQ(options["seed"], 5);
  EXPECT_EQ(options["batch_size"], 4);
  EXPECT_EQ(options["optim"], "sgd");
  EXPECT_EQ(options["cnn_learning_rate"], 2.5e-6);
  EXPECT_EQ(options["language_eval"], 1);
}

TEST_F(Flags, EveryRecipeIsAccepted) {
  int recipes = 0;
  for (const auto& recipe : std::filesystem::directory_iterator(source_folder() / "data/recipes")) {
    EXPECT_THAT(read_file(recipe), Not(HasSubstr("input_h5"))) << "recipes name no data";
    if (is_for_another_task(recipe)) continue;
    EXPECT_EQ(train({"--config", recipe.path(), "--max_iters=1", "--start_from="})["iter"], 1)
        << recipe;
    ++recipes;
  }
  EXPECT_GE(recipes, 2);
}

TEST_F(Flags, AMistypedCommandOrFlagGetsTheNearestRealOne) {
  EXPECT_THAT(failure({"trian"}, 2), HasSubstr("did you mean train?"));
  EXPECT_THAT(failure({"evaluate"}, 2), HasSubstr("did you mean eval?"));
  EXPECT_THAT(failure({"train", "--lr=1"}, 2), HasSubstr("--learning_rate"));
  EXPECT_THAT(failure({"train", "--epochs=1"}, 2), HasSubstr("--max_epochs"));
  EXPECT_THAT(failure({"caption", "--sidecars"}, 2), HasSubstr("did you mean --sidecar?"));
  EXPECT_THAT(failure({"caption", "--zebra"}, 2), HasSubstr("see 'limn caption --help'"));
}

TEST_F(Flags, HelpBeginsWithTheFewThatMostPeopleNeed) {
  const std::string help = run({"train", "--help"}).out;
  const size_t first = help.find("\n  --");
  EXPECT_EQ(help.rfind("Most used:", first), first - std::string("Most used:").size());
  EXPECT_LT(help.find("\n  --captions"), help.find("\n\n", first));
  EXPECT_GT(help.find("\n  --grad_clip"), help.find("\n\n", first));
}

TEST_F(Flags, WrongOnesAreNamedWithStatus2) {
  const auto refusal = [&](const Words& flags) { return failure(train_command(flags), 2); };
  EXPECT_THAT(refusal({"-lerning_rate", "1"}), HasSubstr("did you mean --learning_rate?"));
  EXPECT_THAT(refusal({"--batch_size", "0"}),
              HasSubstr("--batch_size must be at least 1, not '0'"));
  EXPECT_THAT(refusal({"--batch_size", "2.5"}), HasSubstr("a whole number"));
  EXPECT_THAT(refusal({"--learning_rate", "nan"}), HasSubstr("must be a number"));
  EXPECT_THAT(refusal({"--drop_prob_lm", "1"}), HasSubstr("--drop_prob_lm must be at most"));
  EXPECT_THAT(refusal({"--optim", "lion"}), HasSubstr("one of adam, sgd"));
  EXPECT_THAT(refusal({"--language_eval=2"}), HasSubstr("0 or 1"));
  EXPECT_THAT(refusal({"--id", "--resume"}), HasSubstr("--id needs a value"));
  EXPECT_THAT(refusal({"stray"}), HasSubstr("stray"));
  EXPECT_THAT(failure({"eval"}, 2), HasSubstr("--model is required"));
  EXPECT_THAT(failure({"tarin"}, 2), HasSubstr("no command 'tarin'"));

  const auto config_refusal = [&](const std::string& text) {
    return refusal({"--config", folder.write("bad.toml", text)});
  };
  EXPECT_THAT(config_refusal("\nseeed = 1"),
              AllOf(HasSubstr("bad.toml, line 2"), HasSubstr("--seed")));
  EXPECT_THAT(config_refusal("optim = 'lion'"), HasSubstr("line 1: --optim must be one of"));
  EXPECT_THAT(config_refusal("optim = adam"), HasSubstr("line 1: this is not TOML"));
  EXPECT_THAT(config_refusal("seed = [1, 2]"), HasSubstr("takes one value"));
  EXPECT_THAT(config_refusal("seed = 1\n[more]\nseed = 2"), HasSubstr("set twice"));
}

TEST(Help, ListsEachCommandsFlags) {
  for (const char* command : {"prepro", "train", "eval", "caption", "translate", "score", "convert",
                              "doctor", "bench", "synth"}) {
    EXPECT_THAT(run_limn({"--help"}).out, HasSubstr(command));
    const Outcome help = run_limn({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, AllOf(HasSubstr("--json"), HasSubstr("Examples:")));
  }
}

}  // namespace
}  // namespace limn::test
