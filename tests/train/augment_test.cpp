#include "limn/image/augment.h"

#include <numeric>
#include <set>

#include "limn/backend/cpu.h"
#include "limn/data/training_stream.h"
#include "limn/models/preprocessing.h"
#include "support/small_set.h"

namespace limn::test {
namespace {

TEST(Augment, TakesAListAndNamesAMistake) {
  const Augmentation chosen = parse_augmentation("distort, flip");
  EXPECT_TRUE(chosen.flip && chosen.distort && !chosen.crop);
  for (const char* list : {"", "flip,", "none,flip", "rotate"}) {
    EXPECT_THAT(error_of([&] { parse_augmentation(list); }), HasSubstr("crop, flip and distort"));
  }
}

TEST(Augment, KnowsWordsForSides) {
  for (const char* caption :
       {"turns LEFT.", "the rightmost dog", "top-left", "à gauche", "狗在左边"})
    EXPECT_TRUE(mentions_a_side(caption)) << caption;
  for (const char* caption : {"a bright cleft", "sits upright", ""})
    EXPECT_FALSE(mentions_a_side(caption)) << caption;
}

TEST(Augment, DistortsAboutTheCentreAndRepeatsTheEdges) {
  const auto distorted = [](const Distortion& how) {
    std::vector<uint8_t> planes(27);
    for (int i = 0; i < 27; ++i) planes[i] = 2 * i;
    distort(planes, 3, how);
    return std::vector<int>(planes.begin() + 9, planes.begin() + 18);
  };
  EXPECT_THAT(distorted({}), ElementsAre(18, 20, 22, 24, 26, 28, 30, 32, 34));
  EXPECT_THAT(distorted({0, 1, -1, 0}), ElementsAre(30, 24, 18, 32, 26, 20, 34, 28, 22));
  EXPECT_THAT(distorted({.shift_x = 0.5 / 3}), ElementsAre(19, 21, 22, 25, 27, 28, 31, 33, 34));
}

TEST(Augment, DistortionsAreSmallNeverMirrorAndSometimesNone) {
  Random random(1, "test");
  int unchanged = 0;
  for (int i = 0; i < 1600; ++i) {
    const Distortion how = draw_distortion(random);
    EXPECT_NEAR(std::log(how.xx * how.yy - how.xy * how.yx), 0, 1.2);
    EXPECT_NEAR(how.shift_y, 0, 0.1);
    unchanged += how.xx == 1 && how.xy == 0 && how.yx == 0 && how.shift_x == 0 ? 1 : 0;
  }
  EXPECT_NEAR(unchanged, 100, 30);
}

/// Each example's planes, as a model is given them.
std::vector<std::vector<uint8_t>> augmented(std::span<const Example> examples,
                                            const Augmentation& how) {
  nn::Device device(open_cpu_backend(1), DType::kFloat32);
  const DeviceBatch batch(device, collate_images(examples, {.crop_size = 8}, how, 0));
  std::vector<std::vector<uint8_t>> planes;
  planes.reserve(examples.size());
  for (int64_t i = 0; i < std::ssize(examples); ++i)
    planes.push_back(device.backend().download<uint8_t>(batch["pixels"].slice(i, 1)));
  return planes;
}

TEST(Augment, AFlipNeverGoesWithACaptionThatSaysLeftOrRight) {
  for (const TokenizerKind tokenizer : {TokenizerKind::kWord, TokenizerKind::kChar}) {
    const TempFolder folder;
    const Dataset dataset =
        small_set(folder, {{"a bright dog"}, {"a dog", "it looks Left"}, {"right of it"}},
                  {.max_length = 2, .word_count_threshold = 0, .tokenizer = tokenizer});
    const std::vector<Example> examples =
        TrainingStream(dataset, {.captions_per_image = 1, .flips = true}).read(0, 300);
    const auto planes = augmented(examples, {.flip = true});
    std::map<std::string, int> flips;
    for (int64_t i = 0; i < 300; ++i)
      flips[dataset.name(examples[i].index)] += planes[i][0] > 0 ? 1 : 0;
    EXPECT_NEAR(flips.at("0.png"), 50, 15);
    EXPECT_EQ(flips.at("1.png") + flips.at("2.png"), 0);
  }
}

TEST(Augment, FollowsFromThePositionAlone) {
  const TempFolder folder;
  const Dataset dataset = small_set(folder, {{"a dog"}});
  TrainingStream stream(dataset, {.captions_per_image = 1});
  const auto together = augmented(stream.read(0, 20), {.distort = true});
  for (int64_t i = 0; i < 20; ++i)
    EXPECT_EQ(augmented(stream.read(i, 1), {.distort = true})[0], together[i]);
  const std::set pictures(together.begin(), together.end());
  EXPECT_GT(pictures.size(), 10U);
}

}  // namespace
}  // namespace limn::test
