#include "limn/data/caption_file.h"

#include "support/support.h"

namespace limn::test {
namespace {

std::vector<CaptionedImage> read(std::string_view contents) {
  const TempFolder folder;
  return read_caption_files(std::vector{folder.write("input", contents)}).images;
}

std::string refusal(std::string_view contents) {
  return error_of([&] { read(contents); });
}

TEST(CaptionFile, ReadsNeuralTalk2sList) {
  const auto images = read(R"([
    {"file_path": "a/1.jpg", "captions": ["A dog.", "Caf\u00e9 \ud83d\ude00"], "id": 7},
    {"file_path": "2.jpg", "captions": ["A cat."], "id": "7b"},
    {"file_path": "3.jpg", "captions": "A hen.", "id": null},
    {"file_path": "4.jpg", "captions": ["A cow."], "id": 9.0}])");
  ASSERT_EQ(images.size(), 4);
  EXPECT_EQ(images[0].file_path, "a/1.jpg");
  EXPECT_THAT(images[0].captions, ElementsAre("A dog.", "Café 😀"));
  EXPECT_EQ(images[0].id, ImageId(7));
  EXPECT_EQ(images[0].split, std::nullopt);
  EXPECT_EQ(images[1].id, ImageId("7b"));
  EXPECT_EQ(images[2].id, std::nullopt);
  EXPECT_THAT(images[2].captions, ElementsAre("A hen."));
  EXPECT_EQ(images[3].id, ImageId(9));
}

TEST(CaptionFile, JoinsCocoFilesInTheOrderOfTheirImages) {
  const TempFolder folder;
  const Path val = folder.write("captions_val2017.json", R"({
    "annotations": [{"image_id": 2, "id": 9, "caption": "two"}, {"image_id": 9, "caption": "nine"},
                    {"image_id": "2", "caption": "too"}, {"image_id": 5, "caption": "stray"}],
    "images": [{"id": 9, "file_name": "9.jpg"}, {"id": 2, "file_name": "2.jpg"}]})");
  const Path train = folder.write("captions_train2014_small.json", R"({
    "images": [{"id": 1, "file_name": "1.jpg"}, {"id": 1, "file_name": "copy.jpg"}],
    "annotations": [{"image_id": 1, "caption": "one"}]})");
  const auto images = read_caption_files(std::vector{val, train}).images;
  ASSERT_EQ(images.size(), 4);
  EXPECT_EQ(images[0].file_path, "9.jpg");
  EXPECT_EQ(images[0].folder_hint, "val2017");
  EXPECT_THAT(images[1].captions, ElementsAre("two", "too"));
  EXPECT_EQ(images[2].folder_hint, "train2014");
  EXPECT_THAT(images[3].problem, HasSubstr("repeats the id 1"));
}

TEST(CaptionFile, ReadsCocoAnnotationsWithoutImages) {
  const auto images = read(R"({"annotations": [{"image_id": 4, "caption": "a"},
                                               {"image_id": 4, "caption": "b"}]})");
  ASSERT_EQ(images.size(), 1);
  EXPECT_EQ(images[0].id, ImageId(4));
  EXPECT_THAT(images[0].captions, ElementsAre("a", "b"));
}

TEST(CaptionFile, ReadsKarpathysSplits) {
  const auto images = read(R"({"dataset": "coco", "images": [
    {"filepath": "val2014", "filename": "a.jpg", "imgid": 0, "cocoid": 391, "split": "restval",
     "sentences": [{"tokens": ["a", "dog"], "raw": "A dog."}]},
    {"filename": "b.jpg", "imgid": 1, "cocoid": 1, "split": "test", "sentences": [{"raw": "a cat"}]}]})");
  ASSERT_EQ(images.size(), 2);
  EXPECT_EQ(images[0].file_path, "val2014/a.jpg");
  EXPECT_EQ(images[0].id, ImageId(391));
  EXPECT_EQ(images[0].split, Split::kTrain);
  EXPECT_THAT(images[0].captions, ElementsAre("A dog."));
  EXPECT_EQ(images[1].file_path, "b.jpg");
  EXPECT_EQ(images[1].id, ImageId(1));
  EXPECT_EQ(images[1].split, Split::kTest);
  const auto flickr = read(R"({"images": [{"filename": "b.jpg", "imgid": 7, "sentids": [3],
    "sentences": [{"tokens": ["a", "cat"], "imgid": 7, "sentid": 3}]}]})");
  EXPECT_EQ(flickr.at(0).id, ImageId(7));
  EXPECT_THAT(flickr.at(0).captions, ElementsAre("a cat"));
}

TEST(CaptionFile, ReadsFlickrsTokenFileAsWindowsSavesIt) {
  const auto images = read(
      "\xEF\xBB\xBF"
      "b 1.jpg#0\tA dog .\r\n\r\n\"a.jpg#0\"\tBus #7\r\nb 1.jpg#1  A pup .\r\n");
  ASSERT_EQ(images.size(), 2);
  EXPECT_EQ(images[0].file_path, "b 1.jpg");
  EXPECT_THAT(images[0].captions, ElementsAre("A dog .", "A pup ."));
  EXPECT_EQ(images[1].file_path, "a.jpg");
  EXPECT_THAT(images[1].captions, ElementsAre("Bus #7"));
}

TEST(CaptionFile, ReadsCaptionsById) {
  const auto images = read(R"({"42": ["a", "b"], "x.jpg": [{"caption": "c"}]})");
  ASSERT_EQ(images.size(), 2);
  EXPECT_EQ(images[0].id, ImageId("42"));
  EXPECT_EQ(images[0].file_path, "");
  EXPECT_THAT(images[0].captions, ElementsAre("a", "b"));
  EXPECT_THAT(images[1].captions, ElementsAre("c"));
  EXPECT_EQ(read(R"({"x.jpg": ["c"]})").at(0).file_path, "x.jpg");
}

TEST(CaptionFile, ReadsAPreparedFileOnlyIfItKeepsRawCaptions) {
  const auto images = read(R"({"ix_to_word": {"1": "a"}, "images": [
    {"id": 3, "file_path": "a.jpg", "split": "val", "captions": ["A dog."]}]})");
  ASSERT_EQ(images.size(), 1);
  EXPECT_EQ(images[0].split, Split::kVal);
  EXPECT_THAT(images[0].captions, ElementsAre("A dog."));
  EXPECT_THAT(refusal(R"({"ix_to_word": {"1": "a"}, "images": [{"id": 3, "split": "val"}]})"),
              HasSubstr("keeps no raw captions"));
}

TEST(CaptionFile, KeepsBadRecordsInPlace) {
  const auto images = read(R"([
    3, {"captions": ["a"]}, {"file_path": "c.jpg", "captions": []},
    {"file_path": "d.jpg", "captions": ["a", 5]},
    {"file_path": "f.jpg", "captions": ["a"], "split": "tset"},
    {"file_path": "h.jpg", "captions": ["b"]}])");
  std::vector<std::string> problems;
  problems.reserve(images.size());
  for (const CaptionedImage& image : images) problems.push_back(image.problem);
  EXPECT_THAT(problems,
              ElementsAre(HasSubstr("not an object"), HasSubstr("names no image"),
                          AllOf(HasSubstr("record 3 of"), HasSubstr("no caption")),
                          HasSubstr("caption that is not text"), HasSubstr("'tset'"), ""));
}

TEST(CaptionFile, JoinsRowsOfJsonWhateverTheirKeysAreCalled) {
  for (
      const char* rows :
      {R"({"file_name": "a.jpg", "text": "one"}
                              {"file_name": "b.jpg", "text": "two"}
                              {"file_name": "a.jpg", "text": "three"})",
       R"([{"ID": 1, "Image": "a.jpg", "Caption": "one"},
                               {"ID": 2, "Image": "b.jpg", "Caption": "two"},
                               {"ID": 3, "Image": "a.jpg", "Caption": "three"}])",
       R"({"img_fn": "a.jpg", "caption": "one"}
        {"img_fn": "b.jpg", "caption": "two"}
        {"img_fn": "a.jpg", "caption": null, "comment": "to do"}
        {"img_fn":
        {"img_fn": "a.jpg", "caption": "three"})",
       R"({"image": {"0": "a.jpg", "2": "b.jpg", "10": "a.jpg"},
         "caption": {"0": "one", "2": "two", "10": "three"}})",
       R"({"images": 3, "description": "My own dogs", "data": [{"filepath": "a.jpg", "filename": "a.jpg", "text": "one"},
         {"image": "b.jpg", "text": "two"}, {"image": "a.jpg", "text": "three"}]})"}) {
    const auto images = read(rows);
    ASSERT_EQ(images.size(), 2);
    EXPECT_EQ(images[0].file_path, "a.jpg");
    EXPECT_EQ(images[0].id, std::nullopt);
    EXPECT_THAT(images[0].captions, ElementsAre("one", "three"));
  }
  EXPECT_THAT(read(R"({"file_name": "a.jpg", "text": "one"})").at(0).captions, ElementsAre("one"));
  EXPECT_EQ(read(R"({"a.jpg": {"caption": "one"}})").at(0).file_path, "a.jpg");
  EXPECT_THAT(refusal(R"({"a.jpg": "one", "a.jpg": "two"})"), HasSubstr("key twice"));
  EXPECT_THAT(read(R"({"a.jpg": "one"})").at(0).captions, ElementsAre("one"));
}

TEST(CaptionFile, ReadsATextBesideEachImage) {
  const TempFolder folder;
  for (const char* name : {"a.jpg", "deep/b.png", "c.gif"}) folder.write(name, "");
  folder.write("a.txt", "\xEF\xBB\xBFone\r\n\r\ntwo\r\n");
  folder.write("deep/b.png.txt", "three");
  const CaptionSet set = read_caption_files(std::vector{folder.path()});
  ASSERT_EQ(set.images.size(), 2);
  EXPECT_THAT(set.images[0].captions, ElementsAre("one", "two"));
  EXPECT_EQ(set.images[1].file_path, "deep/b.png");
  ASSERT_EQ(set.strays.size(), 1);
  EXPECT_EQ(set.strays[0].file, "c.gif");
}

TEST(CaptionFile, JoinsTablesByImageAndKeepsFoldersApart) {
  const TempFolder folder;
  const std::vector tables{folder.write("1.csv", "a.jpg,one"), folder.write("2.csv", "a.jpg,two")};
  EXPECT_THAT(read_caption_files(tables).images.at(0).captions, ElementsAre("one", "two"));
  for (const char* name : {"x/a.jpg", "x/a.txt", "y/a.jpg", "y/a.txt", "y/.old/a.jpg"})
    folder.write(name, "text");
  const CaptionSet set = read_caption_files(std::vector{folder / "x", folder / "y"});
  EXPECT_EQ(set.images.at(1).file_path, folder / "y/a.jpg");
  EXPECT_TRUE(set.strays.empty());
}

TEST(CaptionFile, TakesSplitsFromHuggingFacesFolders) {
  const TempFolder folder;
  folder.write("train/metadata.jsonl", R"({"file_name": "1.jpg", "text": "one"})");
  const auto alone = read_caption_files(std::vector{folder.path()}).images;
  EXPECT_EQ(alone.at(0).file_path, "train/1.jpg");
  EXPECT_EQ(alone.at(0).split, std::nullopt);
  folder.write("test/metadata.csv", "file_name,text\n1.jpg,two\n");
  const auto images = read_caption_files(std::vector{folder.path()}).images;
  ASSERT_EQ(images.size(), 2);
  EXPECT_EQ(images[0].file_path, "train/1.jpg");
  EXPECT_EQ(images[1].file_path, "test/1.jpg");
  EXPECT_EQ(images[1].split, Split::kTest);
}

TEST(CaptionFile, GivesTheLineAndColumnOfASyntaxError) {
  const TempFolder folder;
  const std::vector commented{folder.write("a.json", "// notes\n[]")};
  EXPECT_THAT(error_of([&] { read_caption_files(commented); }), HasSubstr("line 1, column 1"));
  EXPECT_THAT(refusal("\n[\n  {id: 1}]"), AllOf(HasSubstr("input"), HasSubstr("line 3, column 4")));
  EXPECT_THAT(refusal("[\"éé caf\xE9\"]"),
              AllOf(HasSubstr("line 1"), HasSubstr("save the file as UTF-8")));
}

TEST(CaptionFile, RefusesOtherFiles) {
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("[]"), HasSubstr("no images"));
  EXPECT_THAT(refusal("Some notes\n"), HasSubstr("limn reads"));
  EXPECT_THAT(refusal(R"({"rate": 3})"), HasSubstr("no images"));
  EXPECT_THAT(refusal(R"({"images": ["a.jpg"]})"), HasSubstr("nothing holds the captions"));
  EXPECT_THAT(refusal(R"({"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]})"),
              HasSubstr("annotations.bbox"));
  EXPECT_THAT(refusal(std::string_view("\x1F\x8B\x08\0", 4)), HasSubstr("unpack"));
}

TEST(NameList, IgnoresMarksLineEndingsAndBlankLines) {
  using namespace std::string_view_literals;
  const TempFolder folder;
  EXPECT_THAT(read_name_list(folder.write("a", "\xEF\xBB\xBFx y.jpg \r\n\r\n z.jpg\rw.jpg")),
              ElementsAre("x y.jpg", "z.jpg", "w.jpg"));
  EXPECT_THAT(read_name_list(folder.write("utf16", "\xFF\xFE\xE9\0\r\0\n\0z\0"sv)),
              ElementsAre("é", "z"));
}

TEST(Split, HasSeveralNames) {
  for (const Split split : {Split::kTrain, Split::kVal, Split::kTest})
    EXPECT_EQ(parse_split(to_string(split)), split);
  EXPECT_EQ(parse_split("Dev"), Split::kVal);
  EXPECT_EQ(parse_split("all"), std::nullopt);
}

}  // namespace
}  // namespace limn::test
