#include "limn/decoding/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "limn/core/random.h"
#include "support/backends.h"

namespace limn::test {
namespace {

constexpr int32_t kWords = 4;
constexpr int32_t kClasses = kWords + 1;
constexpr int kLength = 4;
constexpr int32_t kImages = 60;

using Lists = std::vector<std::vector<Hypothesis>>;
using Words = std::vector<int32_t>;

/// A prefix as a number: 1 is the empty one. Only so many words are remembered, which keeps the
/// number exact in a float.
int64_t extended(int64_t prefix, int32_t word) { return prefix % 100'000 * kClasses + word; }

/// An arbitrary distribution for every image and prefix.
std::vector<float> table(int32_t image, int64_t prefix) {
  std::vector<float> logits(kClasses);
  Random(image, "test", prefix).fill_normal(logits, 1.5F);
  // Otherwise the empty caption would usually win.
  if (prefix < extended(extended(1, 0), 0)) logits[kWords] -= 3;
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit);
  for (float& logit : logits) logit -= std::log(sum);
  return logits;
}

/// Its state is each hypothesis's image and prefix, with 0 for the prefix before START.
class TableDecoder final : public DecoderState {
 public:
  TableDecoder(nn::Device& on, const std::vector<float>& rows, std::vector<size_t>& counter)
      : device(on),
        own(on.upload(rows, DType::kFloat32, {std::ssize(rows) / 2, 2})),
        steps(counter) {}

  void reorder(const Tensor& parents) override { own = reorder_rows(device, own, parents); }

  Step step(const NextTokens& next) override {
    const Words read = device.backend().download<int32_t>(next.tokens);
    std::vector<float> rows = device.backend().download<float>(own.tensor());
    std::vector<float> logits;
    for (size_t i = 0; i < read.size(); ++i) {
      const int64_t prefix = rows[2 * i + 1] == 0 ? 1 : extended(rows[2 * i + 1], read[i]);
      rows[2 * i + 1] = static_cast<float>(prefix);
      // Search must normalise them.
      for (const float log_prob : table(rows[2 * i], prefix)) logits.push_back(log_prob + 1);
    }
    steps.push_back(read.size());
    own = nn::Value(device.upload(rows, DType::kFloat32, own.shape()));
    return {nn::Value(device.upload(logits, DType::kFloat32, {std::ssize(read), kClasses}))};
  }

  nn::Device& device;
  nn::Value own;
  std::vector<size_t>& steps;  ///< The rows of each.
};

bool repeats_a_trigram(const Words& words) {
  std::set<Words> seen;
  for (auto end = words.begin() + std::min<size_t>(2, words.size()); end != words.end(); ++end) {
    if (!seen.emplace(end - 2, end + 1).second) return true;
  }
  return false;
}

/// Member `m` of an ensemble takes each image for the one `m * kImages` further on.
std::vector<double> next_log_probs(int32_t image, const Words& words, int members = 1) {
  const int64_t prefix = std::accumulate(words.begin(), words.end(), int64_t{1}, extended);
  std::vector<double> mean(kClasses);
  for (int m = 0; m < members; ++m) {
    const std::vector<float> own = table(image + m * kImages, prefix);
    for (int32_t word = 0; word < kClasses; ++word) mean[word] += std::exp(own[word]) / members;
  }
  for (double& value : mean) value = std::log(value);
  return mean;
}

/// Beam search as a textbook has it. A caption that ends takes its place in the beam, then leaves.
/// With a beam that holds everything, it is exhaustive.
std::vector<Hypothesis> plain_beam_search(int32_t image, const SearchOptions& how,
                                          int members = 1) {
  std::vector<Hypothesis> finished;
  for (std::vector<Hypothesis> live(1); !live.empty();) {
    std::vector<Hypothesis> candidates;
    for (const Hypothesis& entry : live) {
      const std::vector<double> log_probs = next_log_probs(image, entry.tokens, members);
      for (int32_t word = 0; word < kClasses; ++word) {
        Hypothesis longer = entry;
        if (word != kWords) longer.tokens.push_back(word);
        longer.log_probs.push_back(log_probs[word]);
        longer.log_prob += log_probs[word];
        if (word != how.banned_token &&
            !(how.no_repeat_trigrams && repeats_a_trigram(longer.tokens)))
          candidates.push_back(longer);
      }
    }
    std::ranges::sort(candidates, std::greater(), &Hypothesis::log_prob);
    candidates.resize(std::min<size_t>(candidates.size(), how.beam_size));
    live.clear();
    for (const Hypothesis& entry : candidates)
      (entry.ended() || std::ssize(entry.tokens) == how.max_length ? finished : live)
          .push_back(entry);
  }
  std::ranges::sort(finished, std::greater(), [&](const Hypothesis& each) {
    return each.log_prob / std::pow(each.log_probs.size(), how.length_penalty);
  });
  finished.resize(std::min<size_t>(finished.size(), how.n_best));
  return finished;
}

void expect_same(const std::vector<Hypothesis>& actual, const std::vector<Hypothesis>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].tokens, expected[i].tokens);
    EXPECT_NEAR(actual[i].log_prob, expected[i].log_prob, 1e-5);
    EXPECT_THAT(actual[i].log_probs,
                ::testing::Pointwise(::testing::DoubleNear(1e-5), expected[i].log_probs));
  }
}

int differences(const Lists& a, const Lists& b) {
  int count = 0;
  for (size_t image = 0; image < a.size(); ++image)
    count += a[image][0].tokens != b[image][0].tokens ? 1 : 0;
  return count;
}

class Search : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
    device_ = std::make_unique<nn::Device>(open_backend(GetParam()), DType::kFloat32);
  }

  Lists run(const SearchOptions& options, int32_t first = 0, int32_t count = kImages) {
    SearchProblem problem{.sources = count, .classes = kClasses, .bos = kWords, .eos = kWords};
    for (int m = 0; m < members; ++m) {
      std::vector<float> rows;
      for (int32_t i = 0; i < count; ++i)
        rows.insert(rows.end(), {static_cast<float>(first + i + m * kImages), 0});
      problem.models.emplace_back([this, rows](const DecodeLimits&) {
        return std::make_unique<TableDecoder>(*device_, rows, steps);
      });
    }
    return search(*device_, problem, options, {7, first});
  }

  /// Also holds it to the plain algorithm.
  Lists checked(const SearchOptions& options, int32_t count = kImages) {
    Lists found = run(options, 0, count);
    for (int32_t image = 0; image < count; ++image)
      expect_same(found[image], plain_beam_search(image, options, members));
    return found;
  }

  std::vector<size_t> steps;
  int members = 1;

 private:
  std::unique_ptr<nn::Device> device_;
};

TEST_P(Search, GreedyAndNarrowBeamsEqualThePlainAlgorithm) {
  for (const int beam_size : {1, 2, 3, 7}) checked({kLength, beam_size});
}

TEST_P(Search, AWideBeamEqualsExhaustiveSearch) {
  EXPECT_GT(differences(checked({kLength, 400}), run({kLength, 1})), kImages / 10);
}

TEST_P(Search, ListsTheBestInOrderAndNoMoreThanThereAre) {
  checked({.max_length = kLength, .beam_size = 3, .n_best = 3});
  checked({.max_length = kLength, .beam_size = 400, .n_best = 20}, 5);
  EXPECT_EQ(
      checked({.max_length = 2, .beam_size = 50, .n_best = 50, .banned_token = 0}, 2)[0].size(),
      1U + 3 + 3 * 3);
}

TEST_P(Search, ALengthPenaltyPrefersLongerCaptions) {
  const Lists longer = checked({.max_length = 7, .beam_size = 4, .n_best = 2, .length_penalty = 1});
  const Lists plain = run({7, 4});
  EXPECT_GT(differences(longer, plain), kImages / 10);
  for (int32_t image = 0; image < kImages; ++image)
    EXPECT_GE(longer[image][0].tokens.size(), plain[image][0].tokens.size());
}

TEST_P(Search, BansAWordAndRepeatedTrigrams) {
  SearchOptions options{.max_length = 12, .beam_size = 3, .length_penalty = 2, .banned_token = 1};
  const Lists repeating = checked(options);
  options.no_repeat_trigrams = true;
  EXPECT_GT(differences(checked(options), repeating), 0);
  options.beam_size = 1;
  checked(options);

  options.sample = true;
  options.n_best = 4;
  for (const auto& samples : run(options)) {
    for (const Hypothesis& sample : samples) {
      EXPECT_FALSE(repeats_a_trigram(sample.tokens));
      EXPECT_THAT(sample.tokens, Not(::testing::Contains(1)));
    }
  }
}

TEST_P(Search, AnEnsembleAveragesProbabilities) {
  const SearchOptions options{.max_length = kLength, .beam_size = 3, .n_best = 2};
  const Lists alone = run(options);
  members = 3;
  EXPECT_GT(differences(checked(options), alone), kImages / 10);
}

TEST_P(Search, SamplesFollowWhatTopKAndTopPLeave) {
  constexpr int kSamples = 1500;
  constexpr int32_t kImage = 3;
  const std::vector<double> log_probs = next_log_probs(kImage, {});
  Words order(kClasses);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int32_t word) { return log_probs[word]; });
  std::vector<double> sums{0};
  for (const int32_t word : order) sums.push_back(sums.back() + std::exp(log_probs[word] / 2));
  const auto just_over_two = static_cast<float>(sums[2] / sums.back() + 0.001);

  for (const auto& [top_k, top_p, kept] :
       {std::tuple{0, 1.0F, 5}, {2, 1.0F, 2}, {0, just_over_two, 3}, {3, 1e-6F, 1}}) {
    std::map<int32_t, double> shares;
    const Lists found = run({.max_length = 1,
                             .sample = true,
                             .temperature = 2,
                             .n_best = kSamples,
                             .top_k = top_k,
                             .top_p = top_p},
                            kImage, 1);
    for (const Hypothesis& sample : found[0]) {
      const int32_t word = sample.tokens.empty() ? kWords : sample.tokens[0];
      shares[word] += 1.0 / kSamples;
      ASSERT_NEAR(sample.log_prob, log_probs[word], 1e-5);
    }
    EXPECT_EQ(std::ssize(shares), kept);
    // About three standard deviations.
    for (int i = 0; i < kept; ++i)
      EXPECT_NEAR(shares[order[i]], (sums[i + 1] - sums[i]) / sums[kept], 0.04);
  }
}

TEST_P(Search, DoesNotDependOnTheBatch) {
  for (const SearchOptions& options :
       {SearchOptions{kLength, 3}, {.max_length = kLength, .sample = true, .n_best = 3}}) {
    const Lists together = run(options);
    for (int32_t image = 0; image < kImages; ++image)
      expect_same(together[image], run(options, image, 1)[0]);
  }
}

TEST_P(Search, StopsOnceEveryCaptionHasEnded) {
  for (const auto& captions : run({1000, 3})) EXPECT_LT(captions[0].tokens.size(), 32U);
  EXPECT_LE(steps.size(), 48U);
  // A GPU keeps its shapes, so that it can replay a graph.
  EXPECT_EQ(steps.back() < steps[1], GetParam() == "cpu");
}

LIMN_TEST_ON_EVERY_BACKEND(Search);

}  // namespace
}  // namespace limn::test
