#include "limn/data/prepare.h"

#include <fmt/format.h>

#include "limn/data/dataset.h"
#include "limn/image/image.h"
#include "support/support.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

auto skip_of(const std::string& file, const std::string& reason) {
  return AllOf(Field(&Skipped::file, file), Field(&Skipped::reason, HasSubstr(reason)));
}

std::vector<std::string> ids_in(const Dataset& dataset, Split split) {
  std::vector<std::string> ids;
  for (const int64_t image : dataset.images_in(split)) ids.push_back(to_string(dataset.id(image)));
  return ids;
}

/// Ten pictures, "0.png" to "9.png", each a flat grey of its own number.
class Prepare : public ::testing::Test {
 protected:
  Prepare() {
    make_folder(settings.images_root);
    for (uint8_t i = 0; i < 10; ++i) {
      write_file_atomically(picture(i), encode_png({3, 2, std::vector<uint8_t>(18, i)}));
      records.push_back(record(i, fmt::format(R"("A dog, n{}.", "the dog")", i)));
    }
  }

  static std::string record(int number, const std::string& captions, const std::string& more = "") {
    return fmt::format(R"({{"file_path": "{}.png", "captions": [{}]{}}})", number, captions, more);
  }
  Path picture(int number) const { return settings.images_root / fmt::format("{}.png", number); }

  PrepareSummary run() {
    std::string list;
    for (const std::string& text : records) list += (list.empty() ? "[" : ",") + text;
    folder.write("raw.json", list + "]");
    Progress quiet;
    return prepare(settings, quiet);
  }
  std::string refusal() {
    return error_of([&] { run(); });
  }
  Dataset open() const { return {settings.output_h5, settings.output_json}; }

  TempFolder folder;
  std::vector<std::string> records;
  PrepareSettings settings{.caption_files = {folder / "raw.json"},
                           .images_root = folder / "photos/all",
                           .splits = {.num_val = 2, .num_test = 3},
                           .output_h5 = folder / "out/data.h5",
                           .output_json = folder / "out/data.json",
                           .image_size = 4,
                           .word_count_threshold = 0};
};

// Python 2 shuffles range(10) to 7 1 4 2 6 5 8 3 9 0 after seed(123).
TEST_F(Prepare, SplitsAsNeuralTalk2Does) {
  EXPECT_THAT(run().skipped, IsEmpty());
  const Dataset dataset = open();
  EXPECT_THAT(ids_in(dataset, Split::kVal), ElementsAre("7.png", "1.png"));
  EXPECT_THAT(ids_in(dataset, Split::kTest), ElementsAre("4.png", "2.png", "6.png"));
  EXPECT_THAT(ids_in(dataset, Split::kTrain),
              ElementsAre("5.png", "8.png", "3.png", "9.png", "0.png"));
}

// And range(1000), which takes the generator through several refills, to 4 282 938 ...
TEST_F(Prepare, SplitsALongListAsNeuralTalk2Does) {
  records.clear();
  for (int i = 0; i < 1000; ++i)
    records.push_back(record(i % 2, R"("a", "b")", fmt::format(R"(,"id":{})", i)));
  settings.splits.num_val = 5;
  run();
  EXPECT_THAT(ids_in(open(), Split::kVal), ElementsAre("4", "282", "938", "154", "945"));
}

TEST_F(Prepare, AFractionFollowsTheNameAlone) {
  const auto splits = [&] {
    run();
    const Dataset dataset = open();
    std::map<std::string, Split> found;
    for (const Split split : {Split::kTrain, Split::kVal, Split::kTest}) {
      for (const std::string& id : ids_in(dataset, split)) found[id] = split;
    }
    return found;
  };
  const auto add_pictures = [&](int first, int end) {
    for (int i = first; i < end; ++i) {
      fs::copy(picture(0), picture(i));
      records.push_back(record(i, R"("a dog")"));
    }
  };
  settings.splits = {.num_val = 0.1, .num_test = 0.3};
  add_pictures(10, 300);
  const std::map<std::string, Split> before = splits();
  const std::string file = read_file(settings.output_h5);
  std::ranges::reverse(records);
  EXPECT_EQ(splits(), before);
  EXPECT_TRUE(read_file(settings.output_h5) == file);

  add_pictures(300, 1000);
  EXPECT_THAT(splits(), ::testing::IsSupersetOf(before));
  // Three standard deviations of the binomial.
  EXPECT_NEAR(open().images_in(Split::kVal).size(), 100, 29);
  EXPECT_NEAR(open().images_in(Split::kTest).size(), 300, 44);

  const std::vector<std::string> test = ids_in(open(), Split::kTest);
  settings.splits.num_val = 7;
  EXPECT_EQ(run().splits.at(Split::kVal), 7);
  EXPECT_EQ(ids_in(open(), Split::kTest), test);
}

TEST_F(Prepare, AFractionTakesAtLeastOneImage) {
  settings.splits = {.num_val = 1e-6, .num_test = 1e-6};
  const PrepareSummary summary = run();
  EXPECT_EQ(summary.splits.at(Split::kVal), 1);
  EXPECT_EQ(summary.splits.at(Split::kTest), 1);
  settings.splits = {.num_val = 0.6, .num_test = 0.6};
  EXPECT_THAT(refusal(), HasSubstr("ask for more"));
}

TEST_F(Prepare, FindsImagesBesideTheCaptionsByNamesWithoutEndings) {
  settings.images_root.clear();
  settings.splits = {.num_val = 0};
  settings.caption_files = {folder.write("photos/a.csv", "image,caption\nall\\3,a dog\n")};
  run();
  EXPECT_EQ(open().file_path(0), "all/3.png");
  EXPECT_EQ(open().id(0), ImageId("all/3.png"));
}

TEST_F(Prepare, RareWordsBecomeUnkAndOnlyLabelsAreCut) {
  records[7] = record(7, R"("The rare dog, the DOG!", "dog")");
  settings.word_count_threshold = 9;
  settings.max_length = 4;
  const PrepareSummary summary = run();
  EXPECT_EQ(summary.captions, 20);
  EXPECT_DOUBLE_EQ(summary.unknown_rate, 19.0 / 51);
  const Dataset dataset = open();
  EXPECT_THAT(dataset.vocabulary().words(), ElementsAre("dog", "the", "UNK"));
  EXPECT_EQ(dataset.vocabulary().decode(dataset.caption(0, 0)), "the UNK dog the");
  EXPECT_THAT(dataset.read_raw_captions(std::vector<int64_t>{0}),
              ElementsAre(ElementsAre("The rare dog, the DOG!", "dog")));
}

TEST_F(Prepare, BadRecordsAreSkippedWithoutMovingTheOthers) {
  fs::resize_file(picture(7), 45);
  fs::remove(picture(2));
  records[5] = record(5, R"("...")");
  records[8] = record(8, R"("", "n8")");
  const PrepareSummary summary = run();
  EXPECT_THAT(summary.skipped,
              UnorderedElementsAre(skip_of("7.png", "cut short"), skip_of("2.png", "no file"),
                                   skip_of("5.png", "caption 1 (\"...\")"),
                                   skip_of("5.png", "no usable"), skip_of("8.png", "caption 1")));
  const Dataset dataset = open();
  EXPECT_THAT(ids_in(dataset, Split::kVal), ElementsAre("1.png"));
  EXPECT_THAT(ids_in(dataset, Split::kTest), ElementsAre("4.png", "6.png"));
  EXPECT_FALSE(dataset.vocabulary().find("n7"));
  ASSERT_EQ(dataset.image_count(), 7);
  for (int64_t image = 0; image < 7; ++image) {
    const char digit = dataset.file_path(image).front();
    std::vector<uint8_t> planes(48);
    dataset.read_pixels(image, planes);
    EXPECT_EQ(planes, std::vector<uint8_t>(48, digit - '0'));
    EXPECT_EQ(dataset.vocabulary().decode(dataset.caption(image, 0)).back(), digit);
  }
}

TEST_F(Prepare, TheFilesDoNotDependOnTheThreadCount) {
  for (int i = 0; i < 90; ++i) {
    records.push_back(record(i % 10, R"("a")", fmt::format(R"(,"id":{})", i)));
  }
  fs::resize_file(picture(3), 0);
  const auto files_with = [&](int threads) {
    settings.threads = threads;
    run();
    return read_file(settings.output_h5) + read_file(settings.output_json);
  };
  EXPECT_TRUE(files_with(1) == files_with(3));
}

TEST_F(Prepare, StrictCountsEveryFaultAndKeepsTheEarlierPair) {
  run();
  fs::resize_file(picture(7), 45);
  fs::remove(picture(2));
  settings.strict = true;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("``strict``"), HasSubstr("the 2 listed")));
  EXPECT_EQ(open().image_count(), 10);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "out"), {}), 2);
}

TEST_F(Prepare, ListsWinAndUnlistedImagesAreLeftOut) {
  settings.splits.lists = {{Split::kTrain, folder.write("train.txt", "3.png\n0.png\nx.png\n")},
                           {Split::kTest, folder.write("test.txt", "9\n")}};
  fs::remove(picture(5));
  EXPECT_THAT(run().skipped, ElementsAre(skip_of("x.png", "train.txt but has no captions")));
  const Dataset dataset = open();
  EXPECT_THAT(ids_in(dataset, Split::kTrain), ElementsAre("0.png", "3.png"));
  EXPECT_THAT(ids_in(dataset, Split::kTest), ElementsAre("9.png"));
  EXPECT_EQ(dataset.image_count(), 3);

  for (const char* overlap : {"3.png", "3"}) {
    folder.write("test.txt", overlap);
    EXPECT_THAT(refusal(), HasSubstr("3.png is in both"));
  }
}

TEST_F(Prepare, KarpathysSplitsNeedNoCounts) {
  settings.splits = {};
  EXPECT_THAT(refusal(), HasSubstr("``num_val``"));
  settings.images_root = folder / "photos";
  settings.caption_files = {folder.write("dataset_coco.json", R"({"images": [
      {"filepath": "all", "filename": "0.png", "cocoid": 50, "split": "test",
       "sentences": [{"raw": "A dog."}]},
      {"filepath": "all", "filename": "1.png", "cocoid": 51, "split": "restval",
       "sentences": [{"raw": "A cat."}]}]})")};
  run();
  EXPECT_THAT(ids_in(open(), Split::kTest), ElementsAre("50"));
  EXPECT_THAT(ids_in(open(), Split::kTrain), ElementsAre("51"));
}

TEST_F(Prepare, CocoImagesAreFoundInTheFolderThatTheCaptionsNameSuggests) {
  fs::rename(settings.images_root, folder / "val2014");
  settings.images_root = folder.path();
  settings.splits = {.num_val = 0};
  settings.caption_files = {folder.write("captions_val2014.json", R"({
      "images": [{"id": 8, "file_name": "0.png"}],
      "annotations": [{"image_id": 8, "caption": "A dog."}]})")};
  run();
  EXPECT_EQ(open().file_path(0), "val2014/0.png");
}

TEST_F(Prepare, ARootThatIsALevelOffIsCorrected) {
  const std::string right = settings.images_root;
  for (const char* wrong : {"photos", "photos/all/deeper", "photos/other"}) {
    settings.images_root = folder / wrong;
    EXPECT_THAT(refusal(),
                AllOf(HasSubstr("10 of the 10"), HasSubstr(folder / wrong), HasSubstr("7.png"),
                      HasSubstr("``images_root`` " + right + " would")));
  }
}

TEST_F(Prepare, HopelessRequestsAreRefusedBeforeAnythingIsWritten) {
  settings.word_count_threshold = 20;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("UNK"), HasSubstr("``word_count_threshold``")));
  records[0] = record(0, R"("a")", R"(, "id": 5)");
  records[1] = record(1, R"("a")", R"(, "id": "5")");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("id 5"), HasSubstr("0.png"), HasSubstr("1.png")));
  settings.splits.num_val = 8;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("``num_val`` 8"), HasSubstr("10 images")));
  EXPECT_FALSE(fs::exists(folder / "out"));
}

TEST_F(Prepare, OutputsNeverReplaceInputsOrEachOther) {
  for (const Path& input : {folder / "photos/../raw.json", picture(4)}) {
    settings.output_json = input;
    EXPECT_THAT(refusal(), HasSubstr("would be overwritten"));
  }
  settings.output_json = folder / "out/./data.h5";
  EXPECT_THAT(refusal(), HasSubstr("both write"));
  settings.output_json = folder.path();
  EXPECT_THAT(refusal(), HasSubstr("not a file"));
}

}  // namespace
}  // namespace limn::test
