#include "limn/decoding/ctc.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "limn/core/random.h"

namespace limn::test {
namespace {

std::vector<float> logarithms(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

TEST(Ctc, TheBestPathMergesRepeatsUnlessABlankPartsThem) {
  const std::vector<float> values =
      logarithms({.2F, .7F, .1F, .1F, .8F, .1F, .6F, .3F, .1F, .1F, .5F, .4F, .1F, .3F, .6F});
  const Frames frames{values.data(), 5, 3, 3};
  const std::vector<int32_t> symbols = best_path(frames);
  ASSERT_THAT(symbols, ::testing::ElementsAre(1, 1, 2));
  EXPECT_EQ(least_frames(symbols), 4);
  const std::vector<Emission> placed = place_symbols(frames, symbols);
  EXPECT_EQ(placed[0].from, 0);
  EXPECT_DOUBLE_EQ(placed[0].to, 0.4);
  EXPECT_NEAR(placed[0].probability, 0.7, 1e-6);
  EXPECT_DOUBLE_EQ(placed[1].from, 0.6);
  EXPECT_EQ(placed[2].to, 1);
}

TEST(Ctc, AWideBeamFindsTheLikeliestTextOverAllAlignments) {
  constexpr int kFrames = 6;
  constexpr int kClasses = 3;
  const SymbolScorer scorer = [](std::span<const int32_t> prefix, int32_t next) {
    return !prefix.empty() && prefix.back() == 2 && next != 1 ? -1.5 : 0.3;
  };
  for (int seed = 0; seed < 20; ++seed) {
    std::vector<float> values(size_t{kFrames} * kClasses);
    Random(seed, "frames").fill_uniform(values, 1.5);
    std::map<std::vector<int32_t>, double> texts;
    for (int path = 0; path < 729; ++path) {
      std::vector<int32_t> text;
      double score = 0;
      for (int t = 0, rest = path, before = 0; t < kFrames; ++t, rest /= kClasses) {
        const int c = rest % kClasses;
        score += values[t * kClasses + c];
        if (std::exchange(before, c) == c || c == 0) continue;
        score += scorer(text, c);
        text.push_back(c);
      }
      texts[text] += std::exp(score + scorer(text, 0));
    }
    const auto best = std::ranges::max_element(texts, {}, [](auto& each) { return each.second; });
    EXPECT_EQ(search_prefixes({values.data(), kFrames, kClasses, kClasses}, 200, scorer),
              best->first);
  }
}

}  // namespace
}  // namespace limn::test
