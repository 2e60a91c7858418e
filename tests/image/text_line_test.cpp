#include "limn/image/text_line.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "limn/core/error.h"

namespace limn::test {
namespace {

/// Has a stroke of 8 by 32 pixels at each end, and one in the middle.
TextLine three_strokes(uint8_t paper, uint8_t ink) {
  TextLine line{400, 128, std::vector<uint8_t>(size_t{400} * 128, paper)};
  for (int y = 48; y < 80; ++y) {
    for (const int x : {0, 196, 392}) std::fill_n(&line.grey[y * 400 + x], 8, ink);
  }
  return line;
}

double total_ink(const Ink& ink) {
  return std::accumulate(ink.values.begin(), ink.values.end(), 0.0);
}

constexpr LineDistorter kNoDistortion{.scale_prob = 0,
                                      .shear_prob = 0,
                                      .rotate_prob = 0,
                                      .translate_prob = 0,
                                      .dilate_prob = 0,
                                      .erode_prob = 0};

TEST(TextLine, IsBlackOnWhiteWhateverItWasWrittenOn) {
  for (const auto& [paper, ink] : {std::pair{255, 0}, {190, 70}, {20, 230}})
    EXPECT_EQ(to_text_line(to_picture(three_strokes(paper, ink))).grey, three_strokes(255, 0).grey);
  EXPECT_THAT(to_text_line(to_picture(three_strokes(90, 90))).grey, ::testing::Each(255));
  EXPECT_THROW(to_text_line(Image{301, 1, std::vector<uint8_t>(903)}), Error);
}

TEST(LineDistorter, ChangesNothingUnlessAsked) {
  const Ink ink = to_ink(three_strokes(255, 0), 400, 128);
  Random random(1, "test");
  EXPECT_THAT(kNoDistortion(ink, 1, 1000, random).values,
              ::testing::Pointwise(::testing::FloatNear(1e-4), ink.values));
  EXPECT_EQ(kNoDistortion(ink, 500, 1000, random).width, 500);
  EXPECT_EQ(kNoDistortion(ink, 1, 300, random).width, 300);
}

TEST(LineDistorter, LosesNoInkOffAnEndWhenItSlantsOrShifts) {
  const Ink ink = to_ink(three_strokes(255, 0), 400, 128);
  LineDistorter distorter = kNoDistortion;
  distorter.shear_prob = distorter.translate_prob = 1;
  for (int seed = 0; seed < 10; ++seed) {
    Random random(seed, "test");
    const Ink out = distorter(ink, 1, 1000, random);
    EXPECT_GT(out.width, 400);
    EXPECT_NEAR(total_ink(out), total_ink(ink), 4);
  }
}

TEST(LineDistorter, TheGridMovesInkAndKeepsTheSize) {
  const Ink ink = to_ink(three_strokes(255, 0), 400, 128);
  LineDistorter distorter = kNoDistortion;
  distorter.grid_prob = 1;
  Random random(1, "test");
  const Ink out = distorter(ink, 1, 1000, random);
  EXPECT_EQ(out.width, 400);
  EXPECT_THAT(out.values,
              ::testing::Not(::testing::Pointwise(::testing::FloatNear(0.5), ink.values)));
  EXPECT_NEAR(total_ink(out), total_ink(ink), 0.25 * total_ink(ink));
}

TEST(LineDistorter, DilationThickensAndErosionThins) {
  const Ink ink = to_ink(three_strokes(255, 0), 400, 128);
  for (const bool dilates : {true, false}) {
    LineDistorter distorter = kNoDistortion;
    (dilates ? distorter.dilate_prob : distorter.erode_prob) = 1;
    // Every cell of a kernel of 3 by 3 is then on.
    distorter.dilate_srate = distorter.erode_srate = 1;
    distorter.dilate_rrate = distorter.erode_rrate = 0;
    Random random(1, "test");
    EXPECT_NEAR(total_ink(distorter(ink, 1, 1000, random)), dilates ? 28 * 34 : 18 * 30, 0.1);
  }
}

}  // namespace
}  // namespace limn::test
