#include "limn/metrics/metrics.h"

#include <array>
#include <cmath>

#include "limn/metrics/sentence_metrics.h"
#include "support/support.h"

namespace limn::test {
namespace {

using Corpus = std::vector<ScoredCaption>;

/// The figures are pycocoevalcap's, in the order of `kNames`.
void expect_scores(const Corpus& corpus, const std::array<double, 6>& expected) {
  constexpr std::array kNames{"Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L", "CIDEr"};
  const Metrics metrics = score_captions(corpus).metrics;
  ASSERT_EQ(metrics.size(), kNames.size());
  for (size_t i = 0; i < kNames.size(); ++i) {
    EXPECT_NEAR(metrics.at(kNames[i]), expected[i], 1e-10) << kNames[i];
  }
}

TEST(Metrics, AgreesWithTheOfficialScorer) {
  const Corpus corpus{
      {"A brown dog runs on the grass.",
       {"A brown dog runs across the grass.", "The dog is running on the grass",
        "A puppy plays outside, on a lawn that isn't mown."}},
      {"a man a man a man on a bike",
       {"A man rides a bike.", "A cyclist's bike (a red one) on a steep road"}},
      {"two cats",
       {"Two cats sleep on a sofa.", "Two grey cats are asleep on the couch together."}},
      {"A child eats cake", {"A child eating.", "A child eats some cake"}}};
  expect_scores(corpus, {0.863636363597, 0.72648315722, 0.532264725373, 0.342174461647,
                         0.697421795229, 2.06625934946});
}

TEST(Metrics, CountsAnEmptyCandidateAsWrong) {
  const Corpus corpus{
      {"", {"A man rides a bike.", "A cyclist's bike (a red one) on a steep road"}},
      {"A brown dog runs on the grass.",
       {"A brown dog runs across the grass.", "The dog is running on the grass",
        "A puppy plays outside, on a lawn that isn't mown."}},
      {"?", {"Two cats sleep on a sofa.", "Two grey cats are asleep on the couch together."}}};
  expect_scores(corpus, {0.207748187084, 0.189647280576, 0.164889845357, 0.123527811099,
                         0.285714285714, 0.89257458454});
}

TEST(Metrics, GivesASingleImageNoCider) {
  const Corpus corpus{{"A brown dog runs on the grass.",
                       {"A brown dog runs across the grass.", "The dog is running on the grass",
                        "A puppy plays outside, on a lawn that isn't mown."}}};
  expect_scores(
      corpus, {0.999999999714, 0.912870928904, 0.793700525736, 0.594603557304, 0.857142857143, 0});
}

TEST(Metrics, HasNoBrevityPenaltyForLongCandidates) {
  const Corpus corpus{{"a red bus waits at the stop in the rain", {"A red bus waits at the stop."}},
                      {"a boat on a calm lake at dawn", {"A boat on a lake."}}};
  expect_scores(corpus, {0.66666666663, 0.61237243566, 0.572357121241, 0.528685631684,
                         0.826614594255, 5.69566773378});
}

TEST(Metrics, AreZeroWhenThereAreNoWords) {
  expect_scores({}, {});
  expect_scores({{"", {"..."}}, {"", {"a dog"}}}, {});
}

TEST(Metrics, NeedAReferenceForEveryImage) {
  EXPECT_THAT(error_of([] { score_captions(Corpus{{"a dog", {}}}); }), HasSubstr("no references"));
}

TEST(Metrics, CompareTheTokenizersOwnTokens) {
  const Corpus corpus{{"一只狗在跑", {"一只狗在跑。"}}, {"猫 在睡觉", {"猫在睡觉！"}}};
  EXPECT_NEAR(score_captions(corpus, TokenizerKind::kChar).metrics.at("CIDEr"), 10, 1e-9);
  const Corpus cased{{"A dog .", {"a dog ."}}};
  EXPECT_NEAR(score_captions(cased, TokenizerKind::kPretokenized).metrics.at("Bleu_1"), 2.0 / 3,
              1e-6);
}

TEST(Metrics, TakeCidersWeightsFromAnotherCorpus) {
  const Corpus alone{{"a dog runs home", {"a dog runs home"}}};
  const std::vector<std::vector<std::string>> corpus{{"a cat"}, {"a hen"}};
  EXPECT_THAT(score_captions(alone, TokenizerKind::kWord, corpus).cider,
              ElementsAre(::testing::DoubleNear(10, 1e-9)));
}

TEST(Metrics, PrintToThreePlaces) {
  EXPECT_EQ(to_string(Metrics{{"Bleu_1", 0.60824}, {"CIDEr", 1}}), "Bleu_1 0.608  CIDEr 1.000");
}

TEST(DocumentFrequencies, ServeImagesFromOutsideTheirCorpus) {
  DocumentFrequencies frequencies;
  frequencies.add_image(std::vector<Sentence>{{0, 1}, {0, 1, 1}});
  frequencies.add_image(std::vector<Sentence>{{0, 2}});
  EXPECT_EQ(frequencies.inverse(count_ngrams({0}).front().ngram), 0);
  EXPECT_DOUBLE_EQ(frequencies.inverse(count_ngrams({1}).front().ngram), std::log(2));

  const Sentence unseen{0, 3, 4, 5};
  EXPECT_DOUBLE_EQ(cider_d(unseen, std::vector<Sentence>{unseen}, frequencies), 10);
}

}  // namespace
}  // namespace limn::test
