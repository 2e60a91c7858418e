// Which field of a user's file is which, and what is refused.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "limn/data/predictions.h"
#include "support/support.h"

namespace limn::test {
namespace {

/// "a.jpg: one / two <prompt / prompt>; b.jpg: three", and then the strays.
std::string picked(std::string_view contents, const ReadOptions& options = {}) {
  const TempFolder folder;
  const CaptionSet set = read_caption_files(std::vector{folder.write("input", contents)}, options);
  std::vector<std::string> parts;
  parts.reserve(set.images.size());
  for (const CaptionedImage& image : set.images) {
    parts.push_back(fmt::format(
        "{}: {}{}{}", image.file_path.empty() ? to_string(image.id.value()) : image.file_path,
        fmt::join(image.captions, " / "),
        image.prompts.empty() ? "" : fmt::format(" <{}>", fmt::join(image.prompts, " / ")),
        image.problem));
  }
  for (const Skipped& stray : set.strays) parts.push_back(stray.reason);
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string complaint(std::string_view contents, const ReadOptions& options = {}) {
  return error_of([&] { picked(contents, options); });
}

TEST(Fields, TheAnswerIsTheCaptionAndTheQuestionItsPrompt) {
  for (
      const char* file : {
          R"([{"img": "a.jpg", "prompt": "What is it?", "label": "A dog runs"}])",
          R"({"image_path": "a.jpg", "prompt": "What is it?", "response": "A dog runs"})",
          R"({"image": "a.jpg", "prefix": "What is it?", "suffix": "A dog runs"})",
          R"([{"image": "a.jpg", "texts": [{"user": "What is it?", "assistant": "A dog runs"}]}])",
          "file,question_text,answer_text\na.jpg,What is it?,A dog runs",
          "question,answer,file\nWhat is it?,A dog runs,a.jpg",
          R"([{"images": ["a.jpg"], "instruction": "What is it?", "input": "", "output": "A dog runs"}])",
          R"([{"id": "x", "image": "a.jpg", "conversations": [
             {"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": "A dog runs"}]}])",
          R"({"images": ["a.jpg"], "messages": [{"role": "system", "content": "Be of some help"},
             {"role": "User", "content": "What is it?<image>"}, {"role": "assistant", "content": "A dog runs"}]})",
          R"([{"messages": [
             {"role": "user", "content": [{"type": "image", "image": "a.jpg"}, {"type": "text", "text": "What is it?"}]},
             {"role": "assistant", "content": [{"type": "text", "text": "A dog runs"}]}]}])",
      }) {
    EXPECT_EQ(picked(file), "a.jpg: A dog runs <What is it?>") << file;
  }
  EXPECT_EQ(picked(R"([{"image": "a.jpg", "instruction": "Say", "input": "it", "output": "Dog"}])"),
            "a.jpg: Dog <Say\nit>");
}

TEST(Fields, AQuestionIsNeverTakenForTheCaption) {
  for (const char* table :
       {"img,prompt,label\na.jpg,What is it?,dog", "img,prompt,label\na.jpg,Is it a dog?,1",
        "img,prompt,gt\na.jpg,What is it?,A dog runs", "img,question\na.jpg,What is it?",
        "img,user_prompt,label\na.jpg,Say what it is,dog",
        "imagen,pregunta,respuesta\na.jpg,What is it?,dog",
        "image,text,label\na.jpg,What is it?,dog", "img,prompt,gt\na.jpg,Read it out,1234",
        "img,prompt,label\na.jpg,Say what it is,"}) {
    EXPECT_THAT(complaint(table), AllOf(HasSubstr("``caption_column``"), HasSubstr("it"))) << table;
  }
  EXPECT_EQ(picked("img,prompt,gt\na.jpg,What is it?,dog", {.caption_column = "gt"}),
            "a.jpg: dog <What is it?>");
  EXPECT_EQ(picked("image,prompt\na.jpg,A dog in oils"), "a.jpg: A dog in oils");
}

TEST(Fields, EachCaptionKeepsItsOwnPrompt) {
  const char* table = "image,prompt,answer\na.jpg,,One\na.jpg,Count,Two\na.jpg,Name,None\n";
  EXPECT_THAT(picked(table), ::testing::StartsWith("a.jpg: One / Two < / Count>; line 4"));
  EXPECT_THAT(picked(table, {.prompt_column = "none"}), ::testing::StartsWith("a.jpg: One / Two;"));
  const char* two = "image,question,query,answer\na.jpg,Who,What,Dog";
  EXPECT_THAT(complaint(two), HasSubstr("``prompt_column``"));
  EXPECT_EQ(picked(two, {.prompt_column = "query"}), "a.jpg: Dog <What>");
}

TEST(Fields, ALongerConversationIsNamedAndLeftOut) {
  const std::string turn = R"({"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"})";
  EXPECT_THAT(picked(fmt::format(R"([{{"image": "a.jpg", "conversations": [{0}]}},
                                      {{"image": "b.jpg", "conversations": [{0}, {0}]}}])",
                                 turn)),
              AllOf(HasSubstr("a.jpg: A <Q>; record 2"), HasSubstr("2 turns")));
}

TEST(Fields, ARefusalListsThemAndAFlagChooses) {
  const char* file =
      R"({"name": "shore", "version": 0.1, "licenses": [{"id": 1, "name": "Free"}], "data": [
    {"image_id": "a", "image_path": "a.jpg", "caption_str": "A dog runs", "reference_strs": ["A dog runs", "A pup"]},
    {"image_id": "a", "image_path": "a.jpg", "caption_str": "A pup", "reference_strs": ["A dog runs", "A pup"]},
    {"image_id": "b", "image_path": "b.jpg", "caption_str": "A hen sits", "reference_strs": ["A hen sits"]}]})";
  EXPECT_THAT(complaint(file),
              AllOf(HasSubstr("``caption_column``"), HasSubstr("reference_strs"),
                    HasSubstr("image_path           a.jpg"), Not(HasSubstr("shore"))));
  for (const char* column : {"reference_strs", "Caption Str"})
    EXPECT_EQ(picked(file, {.caption_column = column}),
              "a.jpg: A dog runs / A pup; b.jpg: A hen sits");
  EXPECT_THAT(complaint(file, {.caption_column = "text"}),
              AllOf(HasSubstr("no field is called 'text'"), HasSubstr("caption_str")));

  const char* table = "small,large,en,de\na.jpg,b.jpg,A dog runs,Ein Hund läuft";
  EXPECT_THAT(complaint(table), HasSubstr("``image_column``"));
  EXPECT_EQ(picked(table, {"large", "de"}), "b.jpg: Ein Hund läuft");
  EXPECT_EQ(picked(table, {"1", "3"}), "a.jpg: A dog runs");
  EXPECT_EQ(picked("bild,titel,ort\nhund,Ein Hund,Bonn", {"bild", "titel"}), "hund: Ein Hund");
  const char* nested = R"([{"file": "a.jpg", "by": {"en": "A dog runs", "de": "Ein Hund läuft"}}])";
  for (const char* column : {"by.de", "de"})
    EXPECT_EQ(picked(nested, {.caption_column = column}), "a.jpg: Ein Hund läuft");
}

TEST(Fields, NeitherALanguageNorARemarkIsTheCaption) {
  EXPECT_EQ(picked("image,caption_lang,text\na.jpg,en,A dog runs"), "a.jpg: A dog runs");
  EXPECT_EQ(picked("image,description,comment\na.jpg,A dog runs,check this one"),
            "a.jpg: A dog runs");
  EXPECT_THAT(complaint("image,caption_lang,text\na.jpg,en,Dog"), HasSubstr("could both be"));
  EXPECT_THAT(complaint("image,text,description\na.jpg,Beware of dogs,A dog runs"),
              HasSubstr("could both be"));
}

TEST(Fields, ANameOutweighsOtherShortTextsAndNestedFields) {
  EXPECT_EQ(picked("image,caption,camera\na.jpg,1234,north"), "a.jpg: 1234");
  EXPECT_THAT(complaint(R"([{"file_name": "a.jpg", "date": "2020-01-01T10:00"}])"),
              HasSubstr("nothing holds"));
  EXPECT_THAT(complaint(R"([{"photo_file": "a.jpg", "mask": {"path": "m.png"}, "text": "A dog"}])"),
              HasSubstr("``image_column``"));
  EXPECT_EQ(picked("img_1\tDog\nimg_2\tCaption\nimg_3\tHen"),
            "img_1: Dog; img_2: Caption; img_3: Hen");
}

TEST(Fields, JsonMayBeInColumnsOrByIdOrOfMixedKeys) {
  for (const char* file :
       {R"({"name": "pets", "images": ["a", "b"], "captions": ["Dog", "Hen"]})",
        R"({"columns": ["file", "text"], "index": [0, 1], "data": [["a", "Dog"], ["b", "Hen"]]})",
        R"({"Bild": {"0": "a", "1": "b"}, "caption_de": {"0": "Dog", "1": "Hen"}})",
        R"([{"file": "a", "caption": "Dog"}, {"file": "b", "text": "Hen"}])"}) {
    EXPECT_EQ(picked(file), "a: Dog; b: Hen") << file;
  }
  EXPECT_THAT(complaint(R"({"images": ["a", "b", "c"], "captions": ["Dog", "Hen"]})"),
              HasSubstr("cannot be paired"));
  EXPECT_EQ(picked(R"({"report_1": "Dog", "report_2": "Hen"})"), "report_1: Dog; report_2: Hen");
  EXPECT_EQ(picked("image\tcaptions\na\t('Dog', None, nan, 'Pup')"), "a: Dog / Pup");
}

TEST(Fields, LabelStudiosListsAreSeveralCaptions) {
  for (
      const char* file : {
          R"([{"captioning": "a.jpg", "caption": {"text": ["A dog runs", "A pup"]}}, {"captioning": "b.jpg", "caption": "A hen sits"}])",
          "caption,captioning\n\"{\"\"text\"\": [\"\"A dog runs\"\", \"\"A pup\"\"]}\",a.jpg\nA "
          "hen sits,b.jpg",
          "caption,captioning\n\"{'text': ['A dog runs', 'A pup']}\",a.jpg\nA hen sits,b.jpg",
          R"([{"data": {"image": "a.jpg"}, "annotations": [{"result": [{"type": "textarea", "value": {"text": ["A dog runs", "A pup"]}}]}]},
               {"data": {"image": "b.jpg"}, "annotations": [{"result": [{"type": "textarea", "value": {"text": ["A hen sits"]}}]}]}])",
      }) {
    EXPECT_EQ(picked(file), "a.jpg: A dog runs / A pup; b.jpg: A hen sits") << file;
  }
  EXPECT_EQ(picked("image\tanswer\na.jpg\t{\"kind\": \"dog\"}"), R"(a.jpg: {"kind": "dog"})");
}

TEST(Fields, AnUploadThatIsNamedTwiceIsOnePicture) {
  EXPECT_EQ(
      picked(
          R"([{"file_upload": "a.jpg", "data": {"x": "/up/a.jpg"}, "caption_id": "c1", "text": "Dog"}])"),
      "/up/a.jpg: Dog");
}

TEST(Fields, FlaggedCaptionsAreLeftOut) {
  for (const char* file : {
           R"({"images": [{"id": 0, "file_name": "a.jpg"}], "annotations": [
             {"image_id": 0, "caption": "Too blurred", "is_precanned": true, "is_rejected": false},
             {"image_id": 0, "caption": "A dog", "is_precanned": false, "is_rejected": false},
             {"image_id": 0, "caption": "asdf", "is_precanned": false, "is_rejected": true}]})",
           "image,caption,is_rejected\na.jpg,A dog,False\na.jpg,asdf,True\na.jpg,qwer,1",
       }) {
    EXPECT_EQ(picked(file), "a.jpg: A dog") << file;
  }
}

TEST(Fields, EqualRecordsAreOneImageButEqualCaptionsBothCount) {
  EXPECT_EQ(picked(R"({"images": [{"id": 1, "file_name": "a.jpg"}, {"id": 1, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 1, "caption": "one"}, {"image_id": 1, "caption": "one"}]})"),
            "a.jpg: one / one");
  EXPECT_EQ(
      picked(
          R"([{"file_path": "a.jpg", "captions": ["one"]}, {"file_path": "a.jpg", "captions": ["one"]}])"),
      "a.jpg: one");
  EXPECT_EQ(picked("a.jpg,one\na.jpg,one"), "a.jpg: one / one");
}

TEST(Fields, NamesMayHaveTwoMarksOrNoEnding) {
  EXPECT_EQ(picked("a.jpg#zhc#0 一只狗\na.jpg#zhc#1 狗, 在跑\nb c.jpg#en#0 A hen"),
            "a.jpg: 一只狗 / 狗, 在跑; b c.jpg: A hen");
  EXPECT_EQ(picked("1001_ab a dog, running\n1001_ab a pup\na01-000u a hen"),
            "1001_ab: a dog, running / a pup; a01-000u: a hen");
  EXPECT_EQ(picked("kite A kite flies\nboat A boat"), "kite: A kite flies; boat: A boat");
  EXPECT_THAT(complaint("A dog runs\nThe hen sits\n"), HasSubstr("lists no images"));
}

TEST(Fields, MarksForNoValueAreNoCaptions) {
  for (const char* mark : {"#NAME?", "None", "null", "#VALUE!", "<NA>"}) {
    EXPECT_EQ(picked(fmt::format("image,caption_1,caption_2\na.jpg,{},A dog", mark)),
              "a.jpg: A dog");
    EXPECT_EQ(picked(fmt::format(R"({{"a.jpg": ["{}", "A dog"]}})", mark)), "a.jpg: A dog");
  }
}

TEST(Fields, ASetWithOneCaptionHasBeenMisread) {
  EXPECT_EQ(picked("a.jpg,en\nb.jpg,en"), "a.jpg: en; b.jpg: en");
  EXPECT_THAT(complaint("a.jpg,en\nb.jpg,en\nc.jpg,en"),
              AllOf(HasSubstr("same caption, \"en\""), HasSubstr("``caption_column``")));
}

TEST(Encoding, IsUtf8OrWhatAMarkOrTheFlagSays) {
  const char* polish = "image,caption\r\na.jpg,Pies\r\nb.jpg,Ma\xB3y kot\r\n";
  EXPECT_THAT(complaint(polish), AllOf(HasSubstr("line 3"), HasSubstr("``encoding``")));
  EXPECT_EQ(picked(polish, {.encoding = "cp1250"}), "a.jpg: Pies; b.jpg: Mały kot");
  EXPECT_EQ(picked("a.jpg,k\xFD\xFE", {.encoding = "WINDOWS-1254"}), "a.jpg: kış");
  EXPECT_EQ(picked("\xEF\xBB\xBF"
                   "a.jpg,Mały",
                   {.encoding = "cp1250"}),
            "a.jpg: Mały");
  EXPECT_THAT(complaint(polish, {.encoding = "polish"}), HasSubstr("iconv -l"));

  std::string wide;
  for (const char c : std::string_view("a.jpg\tA bar\r\n")) wide += {c, '\0'};
  EXPECT_EQ(picked("\xFF\xFE" + wide), "a.jpg: A bar");
  EXPECT_THAT(complaint(wide), HasSubstr("``encoding`` UTF-16LE"));
  EXPECT_EQ(picked(wide, {.encoding = "UTF-16LE"}), "a.jpg: A bar");
}

std::string predicted(std::string_view contents, const ReadOptions& options = {},
                      const std::string& column = "") {
  const TempFolder folder;
  std::string text;
  for (const auto& each :
       read_predictions(folder.write("input", contents), options, column).predictions)
    text += fmt::format("{}={};", each.image_id, each.caption);
  return text;
}

TEST(Predictions, TakeEveryLayoutThatReferencesTake) {
  for (
      const char* file : {
          R"([{"image_id": 7, "caption": "Mały kot"}, {"image_id": 8, "caption": ""}])",
          R"({"7": ["Mały kot"], "8": [""]})",
          R"({"7": "Mały kot", "8": ""})",
          R"({"annotations": [{"image_id": 7, "id": 1, "caption": "Mały kot"}, {"image_id": 8, "id": 2, "caption": ""}]})",
          R"({"split": "val", "predictions": [{"image_id": 7, "caption": "Mały kot", "n_best": [{"caption": "Kot"}]}, {"image_id": 8, "caption": ""}]})",
          "id,caption,prediction\n7,A cat,Mały kot\n8,A hen,\n",
          "id,text\n7,Ma\xB3y kot\n8,\n",
      }) {
    EXPECT_EQ(predicted(file, {.caption_column = "reference_strs", .encoding = "cp1250"}),
              "7=Mały kot;8=;")
        << file;
  }
  for (const char* both : {"id,gt_caption,mine\n7,A cat sits,A dog sits",
                           "id,caption,blip_caption\n7,A cat sits,A dog sits"})
    EXPECT_THAT(error_of([&] { predicted(both); }), HasSubstr("``prediction_column``"));
  EXPECT_EQ(predicted("id,caption,predicted_class\n7,A cat sits,cat"), "7=A cat sits;");
  const char* table = "id,model_a,model_b\n7,A cat sits,A dog sits";
  EXPECT_THAT(error_of([&] { predicted(table); }), HasSubstr("``prediction_column``"));
  EXPECT_EQ(predicted(table, {}, "model_b"), "7=A dog sits;");
  EXPECT_EQ(predicted(table, {.caption_column = "model_a"}), "7=A cat sits;");
}

}  // namespace
}  // namespace limn::test
