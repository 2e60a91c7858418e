#include <numeric>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

using Decoding = TinyRun;
using DecodingOnDevice = TinyRunOnEveryDevice;

std::string captions_in(const Json& result) {
  std::string all;
  for (const Json& prediction : result["predictions"])
    all += prediction["caption"].get<std::string>() + "\n";
  return all;
}

TEST_F(Decoding, ListsCaptionsWithTheirWordsLogProbabilities) {
  train({"--max_iters=30"});
  const Words caption{
      "caption", "--model", kBest, "--n_best=3",
      "shapes/images/" + std::filesystem::directory_iterator(folder / "shapes/images")
                             ->path()
                             .filename()
                             .string()};
  const Json line = run_json(caption);
  ASSERT_EQ(line["n_best"].size(), 3U);
  EXPECT_EQ(line["n_best"][0]["caption"], line["caption"]);
  double previous = 0;
  for (const Json& entry : line["n_best"]) {
    const std::vector<double> terms = entry["word_logprobs"];
    EXPECT_EQ(terms.size(), entry["words"].size());
    EXPECT_NEAR(std::accumulate(terms.begin(), terms.end(), entry["end_logprob"].get<double>()),
                entry["logprob"], 1e-5);
    EXPECT_LT(entry["logprob"], std::exchange(previous, entry["logprob"]));
  }
  EXPECT_EQ(std::ranges::count(run(caption).out, '\n'), 3);
  EXPECT_EQ(eval({"--n_best=4", "--top_p=0.9"})["predictions"][4]["n_best"].size(), 4U);
  EXPECT_THAT(failure(caption + Words{"--beam_size=2"}, 2), HasSubstr("--n_best 3 needs"));
  EXPECT_THAT(failure(caption + Words{"--top_k=2", "--sample_max=1"}, 2),
              HasSubstr("are for sampling"));
  EXPECT_THAT(failure(caption + Words{"--top_k=2", "--beam_size=3"}, 2), HasSubstr("has no beam"));
  EXPECT_THAT(failure(caption + Words{"--top_k=2", "--length_penalty=1"}, 2),
              HasSubstr("has no beam"));
}

TEST_F(Decoding, SamplingFromOneWordIsGreedy) {
  train({"--max_iters=10"});
  const std::string greedy = captions_in(eval({"--beam_size=1"}));
  EXPECT_EQ(captions_in(eval({"--top_k=1"})), greedy);
  EXPECT_EQ(captions_in(eval({"--top_p=0.001"})), greedy);
  EXPECT_NE(captions_in(eval({"--top_k=5"})), greedy);
}

TEST_F(Decoding, AModelKeepsItsDefaultsAndFlagsOverrideThem) {
  prepare({"--word_count_threshold=60"});
  train({"--max_iters=30", "--no_unk"});
  EXPECT_THAT(captions_in(eval({})), Not(HasSubstr("UNK")));
  EXPECT_THAT(captions_in(eval({"--no_unk=0"})), HasSubstr("UNK"));
  train({"--max_iters=1", "--start_from", kBest, "--id=next"});
  EXPECT_EQ(read_json("model_idnext.json")["opt"]["no_unk"], 1);
}

TEST_P(DecodingOnDevice, AnEnsembleMayMixArchitecturesButNotVocabularies) {
  train({"--max_iters=2", "--val_images_use=0"});
  train(other_architectures()[1] + Words{"--max_iters=2", "--val_images_use=0", "--id=b"});
  const Words few{"--num_images=2", "--dump_images=0", "--n_best=2", "--no_repeat_trigrams"};
  const auto best_log_prob = [](const Json& result) -> double {
    return result["predictions"][0]["n_best"][0]["logprob"];
  };
  const Json alone = run_json(Words{"eval", "--model", kBest} + few);
  const Json twice = run_json(Words{"eval", "--model", kBest, "--model", kBest} + few);
  EXPECT_EQ(captions_in(twice), captions_in(alone));
  EXPECT_NEAR(best_log_prob(twice), best_log_prob(alone), 1e-4);
  const Words both = Words{"eval", "--model", kBest, "--model=model_idb.safetensors"} + few;
  EXPECT_GT(std::abs(best_log_prob(run_json(both)) - best_log_prob(alone)), 1e-2);

  prepare({"--word_count_threshold=8"});
  train({"--max_iters=1", "--val_images_use=0", "--id=b"});
  EXPECT_THAT(failure(both), AllOf(HasSubstr("model_idb.safetensors"), HasSubstr("vocabular")));
}

LIMN_TEST_ON_EVERY_BACKEND(DecodingOnDevice);

using PositionTable = TinyRunEmulated;

TEST_F(PositionTable, ALongerCaptionIsRefusedBeforeAnyKernelRuns) {
  const Words transformer = other_architectures()[1] + Words{"--max_iters=1", "--val_images_use=0"};
  train(transformer + Words{"--max_positions=17"});
  prepare({"--max_length=17"});
  launch.environment["LIMN_EMULATED_COUNTS"] = "counts.json";
  for (const Words& command :
       {train_command(transformer + Words{"--max_positions=17", "--id=new"}),
        train_command(transformer + Words{"--start_from", kBest, "--id=new"}),
        Words{"train", "--resume", "--max_iters=2"}}) {
    std::filesystem::remove(folder / "counts.json");
    EXPECT_THAT(failure(command), HasSubstr("18 positions, but the Transformer's table has 17"));
    EXPECT_EQ(read_json("counts.json").value("single_launches", 0), 1)
        << "the one that tries the card as it opens";
  }
  EXPECT_THAT(failure({"eval", "--model", kBest}), HasSubstr("table has 17"));
}

}  // namespace
}  // namespace limn::test
