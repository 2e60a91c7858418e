#include "limn/data/caption_file.h"
#include "limn/image/image.h"
#include "support/process.h"

namespace limn::test {
namespace {

Outcome synth(const Path& folder, const Words& more = {}) {
  return run_limn(Words{"synth", "--output_dir", folder, "--num_images", "4"} + more);
}

TEST(Synth, WritesPicturesAndTheirCaptionsInCocosLayout) {
  const TempFolder folder;
  const Outcome outcome = synth(folder / "new/set", {"--image_size", "40", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(R"("images":4)"), HasSubstr(R"("captions":20)")));
  const auto images = read_caption_files(std::vector{folder / "new/set/captions.json"}).images;
  ASSERT_EQ(images.size(), 4U);
  for (const CaptionedImage& image : images) {
    EXPECT_EQ(image.captions.size(), 5U);
    EXPECT_EQ(read_image(folder / "new/set/images" / image.file_path).width, 40);
  }
}

TEST(Synth, TheSeedDecidesTheFiles) {
  const TempFolder folder;
  const auto files_with = [&](const std::string& seed) {
    EXPECT_EQ(synth(folder.path(), {"--seed", seed}).status, 0);
    return read_file(folder / "captions.json") + read_file(folder / "images/000004.png");
  };
  const std::string first = files_with("1");
  EXPECT_TRUE(files_with("2") != first);
  EXPECT_TRUE(files_with("1") == first);
}

TEST(Synth, LeavesOtherCaptionsAlone) {
  const TempFolder folder;
  const Path captions = folder.write("captions.json", "[]");
  const Outcome outcome = synth(folder.path());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("--output_dir"));
  EXPECT_EQ(read_file(captions), "[]");
}

}  // namespace
}  // namespace limn::test
