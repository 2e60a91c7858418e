#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "limn/data/caption_file.h"
#include "support/process.h"

namespace limn::test {
namespace {

using nlohmann::json;

Outcome score_files(const Path& references, const Path& predictions,
                    const Words& flags = {"--json"}) {
  return run_limn(Words{"score", "--references", references, "--predictions", predictions} + flags);
}

void expect_scores(const Outcome& outcome, int images,
                   const std::map<std::string, double>& expected, double tolerance) {
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json result = json::parse(outcome.out);
  EXPECT_EQ(result.at("images"), images);
  for (const auto& [name, value] : expected) {
    EXPECT_NEAR(result.at("metrics").at(name).get<double>(), value, tolerance) << name;
  }
}

Outcome score(std::string_view predictions, const Words& flags = {"--json"}) {
  const TempFolder folder;
  const Path references = folder.write("birds.json", R"([
    {"id": 1, "file_path": "owl.jpg", "captions": ["An owl sits in a tree."]},
    {"id": 2, "file_path": "gull.jpg", "captions": ["A gull flies over the sea."]},
    {"id": 3, "file_path": "a/hen.jpg", "captions": ["A hen."]},
    {"id": 4, "file_path": "b/hen.jpg", "captions": []}])");
  return score_files(references, folder.write("results.json", predictions), flags);
}

TEST(Score, ReadsResultFilesAndTheOutputOfEvalAndCaption) {
  for (const char* predictions : {
           R"([{"image_id": 2, "caption": "a gull flies over the sea"},
        {"image_id": "1", "caption": "an owl sits in a tree"}])",
           R"({"loss": 2.5, "predictions": [{"image_id": "owl", "caption": "an owl sits in a tree"},
        {"image_id": "gull.jpg", "caption": "a gull flies over the sea"}]})",
           R"({"file": "/photos/owl.jpg", "caption": "an owl sits in a tree"}
       {"file": "/photos/gull.jpg", "caption": "a gull flies over the sea"})",
           R"([{"image_id": "1", "file_name": "gull.jpg", "caption": "a gull flies over the sea"},
        {"image_id": "2", "file_name": "owl.jpg", "caption": "an owl sits in a tree"}])"}) {
    SCOPED_TRACE(predictions);
    const Outcome outcome = score(predictions);
    expect_scores(outcome, 2, {{"Bleu_4", 1}, {"ROUGE_L", 1}, {"CIDEr", 10}}, 1e-8);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("left out 2"), Not(HasSubstr("single image"))));
  }
}

TEST(Score, LowersTheTurkishDottedIAsTheOfficialScorerDoes) {
  const TempFolder folder;
  const Path references = folder.write(
      "r.json", R"({"1": ["iki kedi bahçede uyuyor"], "2": ["bir tren köprüden geçiyor"]})");
  const Path predictions = folder.write(
      "p.json", R"({"1": "İki kedi bahçede uyuyor", "2": "bir tren köprüden geçiyor"})");
  expect_scores(score_files(references, predictions), 2, {{"Bleu_4", 0.723}}, 5e-4);
}

TEST(Score, LeavesOutFlaggedReferencesAndImagesThatHaveNoOthers) {
  const TempFolder folder;
  const Path references =
      folder.write("r.json", R"({"images": [{"id": 1}, {"id": 2}], "annotations": [
    {"image_id": 1, "caption": "a dog"}, {"image_id": 1, "caption": "too blurred", "is_precanned": true},
    {"image_id": 2, "caption": "too blurred", "is_precanned": true}]})");
  const Outcome outcome = score_files(
      references, folder.write("p.csv", "id,text\n2,too blurred\n1,too blurred"), {"--per_image"});
  expect_scores(outcome, 1, {{"Bleu_1", 0}}, 1e-6);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("left out 2 captions"), HasSubstr("left out 1 images")));
  EXPECT_EQ(json::parse(outcome.out)["per_image"][0]["image_id"], "1");
}

TEST(Score, ReadsReferencesAndPredictionsFromOneTable) {
  const TempFolder folder;
  const Path table =
      folder.write("t.csv", "bild,mensch,modell\na.jpg,ein Hund l\xE4uft,ein Hund sitzt");
  EXPECT_THAT(score_files(table, table, {"--encoding=latin1", "--caption_column=mensch"}).err,
              HasSubstr("--prediction_column"));
  expect_scores(score_files(table, table,
                            {"--json", "--encoding=latin1", "--caption_column=mensch",
                             "--prediction_column=modell"}),
                1, {{"Bleu_1", 2.0 / 3}}, 1e-6);
}

TEST(Score, WarnsThatOneImageHasNoCider) {
  const Outcome outcome = score(R"([{"image_id": 3, "caption": "a hen"}])", {});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("Bleu_1 1.000"), HasSubstr("CIDEr 0.000")));
  EXPECT_THAT(outcome.err, HasSubstr("single image"));
}

TEST(Score, WarnsOfReferencesThatWereLostOrAreEmpty) {
  const TempFolder folder;
  const Path predictions =
      folder.write("p.json", R"({"file": "photos/a.jpg", "caption": "a hen"})");
  const Outcome outcome =
      score_files(folder.write("tokens.txt", "a#0\tA hen\nin a yard\na#1\t\n"), predictions);
  expect_scores(outcome, 1, {{"ROUGE_L", 1}}, 1e-9);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("2 of the references' records"), HasSubstr("line 2 of")));
  EXPECT_THAT(score_files(folder.write("r.json", R"({"a.jpg": ["A hen", ""]})"), predictions).err,
              HasSubstr("empty references (1 in all)"));
}

TEST(Score, NamesEveryKindOfPredictionThatCannotBeScored) {
  const Outcome outcome = score(R"([
    {"image_id": 1, "caption": "a"}, {"image_id": "owl.jpg", "caption": "b"},
    {"image_id": 77, "caption": "c"}, {"image_id": 78, "caption": "d"},
    {"image_id": "hen.jpg", "caption": "e"}, {"image_id": 4, "caption": "f"}])");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("5 of 6"), HasSubstr("owl.jpg: predicted more than once"),
                    HasSubstr("77, 78: not in the references"),
                    HasSubstr("hen.jpg: matches several"), HasSubstr("has no caption")));
}

TEST(Score, RefusesMalformedPredictions) {
  const std::map<std::string, std::string> complaints{
      {"", "is empty"},
      {"[]", "lists no images"},
      {"a dog", "line 1, column 1"},
      {R"([{"caption": "a"}])", "--image_column"},
      {R"([{"image_id": 1, "caption": ["a", "b"]}])", "2 captions for image 1"},
      {"{\"file\": \"a\"}\n\n{\"file\"", "line 3 of"}};
  for (const auto& [predictions, complaint] : complaints) {
    const Outcome outcome = score(predictions);
    EXPECT_EQ(outcome.status, 1) << predictions;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("results.json"), HasSubstr(complaint)));
  }
}

TEST(Score, ReproducesTheOfficialScorersDemo) {
  const Path results = real_data_folder() / "coco-mini/results";
  const Path references = results / "fakecap_references_tokenized.json";
  if (!exists(references)) GTEST_SKIP() << "needs " << references;
  expect_scores(score_files(references, results / "captions_val2014_fakecap_results.json"), 1000,
                {{"Bleu_1", 0.579},
                 {"Bleu_2", 0.404},
                 {"Bleu_3", 0.279},
                 {"Bleu_4", 0.191},
                 {"ROUGE_L", 0.396},
                 {"CIDEr", 0.600}},
                0.001);
}

TEST(Score, ReproducesTantisFlickr8kScores) {
  const Path flickr = real_data_folder() / "flickr8k";
  const Path captions = flickr / "reference/tanti2018_init_run1_test_captions.txt";
  if (!exists(captions)) GTEST_SKIP() << "needs " << captions;
  std::istringstream lines(read_file(captions));
  json predictions;
  for (const std::string& name : read_name_list(flickr / "Flickr_8k.testImages.txt")) {
    std::string caption;
    std::getline(lines, caption);
    predictions.push_back({{"image_id", name}, {"caption", caption}});
  }
  const TempFolder folder;
  expect_scores(
      score_files(flickr / "Flickr8k.token.txt", folder.write("tanti.json", predictions.dump())),
      1000, {{"Bleu_1", 0.6082}, {"Bleu_4", 0.1852}, {"ROUGE_L", 0.4419}, {"CIDEr", 0.4669}},
      0.0001);
}

}  // namespace
}  // namespace limn::test
