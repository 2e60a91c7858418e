#include "limn/data/caption_file.h"
#include "support/support.h"

namespace limn::test {
namespace {

std::vector<std::string> captions_in(std::string_view sidecar) {
  const TempFolder folder;
  folder.write("a.jpg", "");
  folder.write("a.txt", sidecar);
  return read_caption_files(std::vector{folder.path()}).images.at(0).captions;
}

TEST(Sidecar, LinesThatBreakInsideASentenceAreOneCaption) {
  EXPECT_THAT(
      captions_in("A green kite flies high\r\nabove the dunes, and a\r\nchild holds its line.\r\n"),
      ElementsAre("A green kite flies high above the dunes, and a child holds its line."));
  EXPECT_THAT(
      captions_in("A kite flies above the old\ntown on a grey, windy day.\nNobody holds it."),
      ElementsAre("A kite flies above the old town on a grey, windy day. Nobody holds it."));
  EXPECT_THAT(
      captions_in("A kite flies over the roofs of\nParis.\nA child runs through the wet\ngrass."),
      ElementsAre("A kite flies over the roofs of Paris.", "A child runs through the wet grass."));
  EXPECT_THAT(captions_in("Ein Drachen fliegt hoch über\nden Dünen.\n\nEin Kind."),
              ElementsAre("Ein Drachen fliegt hoch über den Dünen.", "Ein Kind."));
  for (const char* lines : {"A man in a red coat walks past the\nEiffel Tower while a dog "
                            "follows\nJohn down the street.",
                            "a man walks past the\ntower while a dog\nfollows him"})
    EXPECT_EQ(captions_in(lines).size(), 1) << lines;
}

TEST(Sidecar, LinesThatAreWholeStayApartHoweverTheyAreTyped) {
  for (const char* lines :
       {"A dog runs.\nA pup plays.\nTwo ears.", "A dog runs on grass\nbrown dog in a park\nears",
        "a man with a hat on\na man looking up\na hat",
        "a dog runs on the grass.\nbrown dog in a green park\ndog chasing a ball.",
        "dog running\npup at play\nears", "A dog runs\na pup plays.\ntwo ears",
        "一只狗在跑\n小狗在玩\n两只耳朵"}) {
    EXPECT_EQ(captions_in(lines).size(), 3) << lines;
  }
}

TEST(Sidecar, TwoKindsBesideOnePictureNeedTheFlag) {
  const TempFolder folder;
  const std::vector sources{folder.path()};
  for (const char* name : {"a.jpg", "b.jpg"}) folder.write(name, "");
  folder.write("a.txt", "dog, outdoors");
  folder.write("b.caption", "A hen sits.");
  EXPECT_EQ(read_caption_files(sources).images.size(), 2);

  folder.write("a.caption", "A dog runs.");
  folder.write("a.tags", "1dog");
  EXPECT_THAT(error_of([&] { read_caption_files(sources); }),
              AllOf(HasSubstr("'.caption' and '.txt'"), HasSubstr("``caption_column``")));
  const auto first = [&](const char* column) {
    return read_caption_files(sources, {.caption_column = column}).images.at(0).captions;
  };
  EXPECT_THAT(first("caption"), ElementsAre("A dog runs."));
  EXPECT_THAT(first(".txt"), ElementsAre("dog, outdoors"));
  EXPECT_THAT(first("tags"), ElementsAre("1dog"));
}

TEST(Sidecar, AnotherEncodingIsRefusedAndThenRead) {
  const TempFolder folder;
  for (const char* name : {"a.jpg", "a.txt", "b.jpg"}) folder.write(name, "Pies");
  folder.write("b.txt", "Ma\xB3y");
  EXPECT_THAT(error_of([&] { read_caption_files(std::vector{folder.path()}); }),
              AllOf(HasSubstr("b.txt"), HasSubstr("``encoding``")));
  EXPECT_THAT(
      read_caption_files(std::vector{folder.path()}, {.encoding = "cp1250"}).images.at(1).captions,
      ElementsAre("Mały"));
}

}  // namespace
}  // namespace limn::test
