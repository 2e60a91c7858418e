// Training and using a translator, on lists of numbers in English and German.
#include <fmt/format.h>

#include "cli/with_mpi.h"
#include "limn/core/random.h"

namespace limn::test {
namespace {

template <class Base>
class WithParallelText : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    if (this->IsSkipped()) return;
    constexpr std::array kEnglish{"one", "two", "three", "four", "five"};
    constexpr std::array kGerman{"eins", "zwei", "drei", "vier", "fünf"};
    Random random(1, "sentences");
    std::string english;
    std::string german;
    for (int line = 0; line < 300; ++line) {
      for (int64_t left = 3 + random.below(4); left > 0; --left) {
        const int64_t word = random.below(kEnglish.size());
        english += fmt::format("{}{}", kEnglish[word], left > 1 ? ' ' : '\n');
        german += fmt::format("{}{}", kGerman[word], left > 1 ? ' ' : '\n');
      }
    }
    const Outcome outcome =
        run_limn({"prepro", "--task=translate", "--source", this->folder.write("en", english),
                  "--target", this->folder.write("de", german), "--num_val=7", "--num_test=20"},
                 this->launch);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  static Words training(const Words& flags) {
    return Words{"train",           "--input_h5=data.h5", "--input_json=data.json",
                 "--num_layers=1",  "--num_heads=2",      "--input_encoding_size=16",
                 "--batch_size=64", "--warmup_iters=4",   "--losses_log_every=1"} +
           flags;
  }
};

using Translate = WithParallelText<TinyRun>;
using TranslateOnDevice = WithParallelText<TinyRunOnEveryDevice>;
using TranslateOnRanks = WithParallelText<Ranks>;

TEST_F(Translate, LearnsKeepsTheBestByBleuAndAnswersEachLineInOrder) {
  const Json result =
      run_json(training({"--input_encoding_size=32", "--embedding_dropout=0",
                         "--transformer_dropout=0", "--learning_rate=0.01", "--warmup_iters=100",
                         "--max_iters=1500", "--save_checkpoint_every=500"}));
  EXPECT_EQ(result["best_metric"], "BLEU");
  const Json scored = run_json({"eval", "--model", kBest});
  EXPECT_EQ(scored["sentences"], 20);
  EXPECT_GT(scored["metrics"]["BLEU"], 90);
  EXPECT_EQ(run_json({"eval", "--model", kBest, "--split=val", "--beam_size=1"})["metrics"]["BLEU"],
            result["best_score"]);
  EXPECT_THAT(read_file(folder / "vis/index.html"), HasSubstr("chrF 100.00"));
  EXPECT_THAT(read_file(folder / "model_id.html"), HasSubstr("Translations from the latest"));

  const Words translate{"translate", "--model", kBest};
  EXPECT_EQ(run(translate, "five one two four\r\n\n \none\rtwo three").out,
            "fünf eins zwei vier\n\n\neins zwei drei\n");
  EXPECT_THAT(run(translate + Words{"--n_best=2"}, "one two three\n").out,
              ::testing::MatchesRegex("1\teins zwei drei\t-[0-9.]+\n1\t[^\t]*\t-[0-9.]+\n"));
  std::string long_line;
  for (int i = 0; i < 1000; ++i) long_line += "one two three ";
  const Outcome outcome = run(translate, long_line + "\nfour five one\n");
  EXPECT_EQ(count_of("\n", outcome.out), 2);
  EXPECT_THAT(outcome.out, ::testing::EndsWith("\nvier fünf eins\n"));
  EXPECT_THAT(outcome.err, HasSubstr("such as line 1, are longer"));
}

TEST_P(TranslateOnDevice, ResumesBitForBitWithItsAveragedWeights) {
  const Words flags{"--save_checkpoint_every=3", "--val_images_use=1"};
  run_json(training(flags + Words{"--max_iters=5", "--id=alone"}));
  run_json(training(flags + Words{"--max_iters=3"}));
  EXPECT_EQ(run_json({"train", "--resume", "--max_iters=5"})["resumed_from"], 3);
  EXPECT_TRUE(read_tensors(kLast).contains("optimizer.average.embedding.weight"));
  EXPECT_TRUE(read_tensors(kLast) == read_tensors(kAlone));
  EXPECT_TRUE(read_tensors(kBest) == read_tensors("model_idalone.safetensors"));
  EXPECT_EQ(
      count_of("\n", run({"translate", "--model", kBest, "--max_length=3"}, "one\n\ntwo").out), 3);
}

LIMN_TEST_ON_EVERY_BACKEND(TranslateOnDevice);

TEST_F(TranslateOnRanks, ThreeEqualOneProcess) {
  const Words flags = device_flags + Words{"--optim=sgd", "--learning_rate=0.1", "--max_epochs=1"};
  run_json(training(flags + Words{"--id=alone"}));
  const Outcome outcome = finish(mpirun(std::vector(3, training(flags))));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  expect_like_one_process();
}

TEST_F(Translate, TheRecipesTheDoctorAndTheBenchmarkTakeIt) {
  const Words data{"--input_h5=data.h5", "--input_json=data.json"};
  EXPECT_EQ(run_json(Words{"train", "--max_iters=1", "--val_images_use=0"} + data)["iter"], 1);
  const Words tiny = data + Words{"--config=multi30k", "--batch_size=64"};
  const Outcome doctor = run(Words{"doctor"} + tiny);
  EXPECT_EQ(doctor.status, 0) << doctor.out;
  EXPECT_THAT(doctor.out,
              AllOf(HasSubstr("pairs of sentences"), HasSubstr("training, validation")));
  const Json bench = run_json(Words{"bench", "--seconds=0"} + tiny);
  EXPECT_GT(bench["jobs"]["train"]["tokens_per_s"], 0);
  EXPECT_EQ(bench["model"]["decoder"], "transformer of 4 layers");
}

TEST_F(Translate, ATableKeepsItsQuotesAndEveryRowThatIsNotItsHeader) {
  folder.write("val.tsv", "EN\tDE\nen\tin\nen\tde\n\"Hello.\"\tHallo.\n");
  folder.write("train.tsv", "en\tde\n\"a, b\"\tc d\n");
  run_json({"prepro", "--task=translate", "--source=train.tsv", "--val_source=val.tsv",
            "--source_column=en", "--target_column=de"});
  const Json val = Json::parse(read_file(folder / "data.json"))["val"];
  ASSERT_EQ(val.size(), 2);
  EXPECT_EQ(val[0]["target"], "in");
  EXPECT_EQ(val[1]["source"], "\"Hello.\"");
}

TEST_F(Translate, StandardInputIsReadFromWhereItStandsAndInAnyEncoding) {
  run_json(training({"--max_iters=1"}));
  folder.write("two", "header\none\n");
  const auto lines_from = [&](const std::string& script) {
    const Outcome outcome = Process({"sh", "-c", script, build_folder() / "limn", "translate",
                                     "--gpuid=-1", "--model", kBest},
                                    launch)
                                .finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return count_of("\n", outcome.out);
  };
  EXPECT_EQ(lines_from(R"({ read -r header; "$0" "$@"; } <two)"), 1);
  EXPECT_EQ(lines_from(R"(iconv -t UTF-16 two | "$0" "$@")"), 2);
}

TEST_F(Translate, EvalWarnsOfSentencesThatWereTrainedOn) {
  run_json({"prepro", "--task=translate", "--source=en", "--target=de", "--val_source=en",
            "--val_target=de"});
  run_json(training({"--max_iters=1", "--val_images_use=0"}));
  EXPECT_THAT(run({"eval", "--model", kBest, "--num_images=3"}).err,
              HasSubstr("are in the training text"));
}

TEST_F(Translate, AModelOrAFlagOfTheOtherTaskIsRefusedByName) {
  run_json(training({"--max_iters=1"}));
  EXPECT_THAT(failure({"caption", "--model", kBest, "shapes/images"}, 2),
              HasSubstr("is a translator"));
  EXPECT_THAT(failure(training({"--feature_cache=f"}), 2), HasSubstr("is for captioning"));
  EXPECT_THAT(failure(training({"--rnn_size=8"}), 2), HasSubstr("--rnn_size is not a setting"));
  EXPECT_THAT(failure(training({"--cosine_decay", "--inverse_sqrt_decay"}), 2),
              HasSubstr("two schedules"));
  prepare({});
  EXPECT_THAT(failure({"train", "--resume"}, 2), HasSubstr("prepared with --task caption"));
  EXPECT_THAT(failure({"eval", "--model", kBest}), HasSubstr("not parallel text"));
  train({"--max_iters=1"});
  EXPECT_THAT(failure({"translate", "--model", kBest}, 2), HasSubstr("is a captioner"));
}

}  // namespace
}  // namespace limn::test
