// `eval` and `caption`.
#include <sstream>

#include "cli/tiny_run.h"
#include "limn/image/image.h"

namespace limn::test {
namespace {

class Eval : public TinyRun {
 protected:
  void SetUp() override {
    TinyRun::SetUp();
    trained = train({"--max_iters=60", "--language_eval", "--cnn_dropout=0", "--drop_prob_lm=0"});
  }

  Outcome caption(const Words& flags, const std::string& input = "") const {
    return run(Words{"caption", "--model=model_id.last.safetensors"} + flags, input);
  }

  static std::vector<Json> lines_of(const std::string& text) {
    std::vector<Json> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
    return lines;
  }

  /// A folder with two good pictures around one that is not a picture.
  void make_photos() const {
    const std::vector<Path> pictures = list_images(folder / "shapes/images", Progress());
    folder.write("photos/a 'b'.png", read_file(pictures[0]));
    folder.write("photos/broken.jpg", "<html>");
    folder.write("photos/deeper/c.png", read_file(pictures[1]));
  }

  Json trained;
};

TEST_F(Eval, AgreesWithValidationAndWithScore) {
  const Json result = eval({"--split=val", "--beam_size=1", "--language_eval=1"});
  EXPECT_EQ(result["images"], 5);
  EXPECT_NEAR(result["loss"], trained["val_loss"], 1e-5);
  EXPECT_GT(result["metrics"]["Bleu_1"], 0);
  EXPECT_EQ(result["metrics"], read_json("model_id.json")["val_lang_stats_history"]["60"]);
  const Outcome scored = run_limn(
      {"score", "--references", "shapes/captions.json", "--predictions", "vis/vis.json", "--json"},
      launch);
  EXPECT_EQ(Json::parse(scored.out)["metrics"], result["metrics"]);
}

TEST_F(Eval, DoesNotDependOnTheBatchSize) {
  for (const char* decoding : {"--beam_size=1", "--beam_size=3", "--sample_max=0"}) {
    const Json alone = eval({"--split=train", decoding});
    for (const char* batch : {"--batch_size=0", "--batch_size=7", "--batch_size=64"}) {
      const Json together = eval({"--split=train", decoding, batch});
      EXPECT_EQ(together["predictions"], alone["predictions"]) << decoding << batch;
      EXPECT_NEAR(together["loss"], alone["loss"], 1e-6);
    }
  }
}

TEST_F(Eval, TakesManyCaptionsInSeveralPasses) {
  const double loss = eval({"--batch_size=2"})["loss"];
  Json captions = read_json("shapes/captions.json");
  const Json once = captions["annotations"];
  for (int copy = 0; copy < 3; ++copy) {
    captions["annotations"].insert(captions["annotations"].end(), once.begin(), once.end());
  }
  folder.write("shapes/captions.json", captions.dump());
  prepare({});
  EXPECT_NEAR(eval({"--batch_size=2"})["loss"], loss, 1e-6);
}

TEST_F(Eval, SamplesBySeedAndTemperature) {
  const auto captions = [&](const Words& flags) { return eval(flags)["predictions"]; };
  EXPECT_NE(captions({"--sample_max=0", "--seed=1"}), captions({"--sample_max=0", "--seed=2"}));
  EXPECT_EQ(captions({"--sample_max=0", "--temperature=1e-5"}), captions({"--beam_size=1"}));
}

TEST_F(Eval, WritesTheVisFolder) {
  const Json result =
      eval({"--num_images=2", "--vis_dir=out", "--dump_path=1", "--image_root=shapes/images"});
  const Json vis = read_json("out/vis.json");
  EXPECT_EQ(vis, result["predictions"]);
  EXPECT_TRUE(read_file(folder / "out/imgs/img2.jpg") ==
              read_file(folder / "shapes/images" / vis[1]["file_name"].get<std::string>()));

  eval({"--num_images=1"});
  EXPECT_FALSE(read_json("vis/vis.json")[0].contains("file_name"));
  EXPECT_EQ(read_image(folder / "vis/imgs/img1.jpg").width, 36)
      << "without the file, the stored pixels";

  eval({"--vis_dir=none", "--dump_json=0", "--dump_images=0"});
  EXPECT_FALSE(exists(folder / "none"));
}

TEST_F(Eval, NeverCopiesImagesOverThemselves) {
  const std::string first = read_file(list_images(folder / "shapes/images", Progress()).at(0));
  folder.write("vis/imgs/img2.jpg", first);
  folder.write("vis/imgs/img3.jpg",
               read_file(list_images(folder / "shapes/images", Progress()).at(1)));
  EXPECT_EQ(eval({"--image_folder=vis/imgs"})["images"], 2);
  EXPECT_TRUE(read_file(folder / "vis/imgs/img2.jpg") == first);
}

TEST_F(Eval, SaysWhenScoresAreAgainstLabels) {
  const Json full = eval({"--language_eval"});
  prepare({"--max_length=3", "--output_h5=old.h5", "--output_json=old.json"});
  Json data = read_json("old.json");
  for (Json& image : data["images"]) image.erase("captions");
  folder.write("old.json", data.dump());

  const Words old_pair{"--input_h5=old.h5", "--input_json=old.json", "--language_eval"};
  EXPECT_THAT(run(Words{"eval", "--model=model_id.t7"} + old_pair).err,
              HasSubstr("not comparable"));
  EXPECT_EQ(eval(old_pair)["metrics_comparable"], false);
  EXPECT_NE(eval(old_pair)["metrics"], full["metrics"]);
  EXPECT_EQ(eval(old_pair + Words{"--references=shapes/captions.json"})["metrics"],
            full["metrics"]);
}

TEST_F(Eval, MatchesAnotherVocabularyByWord) {
  const double loss = eval({})["loss"];
  // Other images in the file make other words the commonest.
  Json captions = read_json("shapes/captions.json");
  const Json train_id = eval({"--split=train"})["predictions"][0]["image_id"];
  for (int i = 0; i < 200; ++i) {
    captions["annotations"].push_back({{"image_id", train_id}, {"caption", "square triangle"}});
  }
  folder.write("shapes/captions.json", captions.dump());
  const Json words = read_json("data.json")["ix_to_word"];
  prepare({});
  ASSERT_NE(read_json("data.json")["ix_to_word"], words);
  EXPECT_NEAR(eval({})["loss"], loss, 1e-6);
}

TEST_F(Eval, CaptionsAFolderAndSkipsWhatIsBroken) {
  make_photos();
  const Outcome outcome =
      run({"eval", "--model=model_id.safetensors", "--image_folder=photos", "--json"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("broken.jpg"));
  const Json result = Json::parse(outcome.out);
  EXPECT_EQ(result["images"], 2);
  EXPECT_TRUE(result["loss"].is_null());
  EXPECT_EQ(result["predictions"][0]["image_id"], "1");
}

TEST_F(Eval, AFoldersNumbersAreNeverTakenForTheReferencesIds) {
  const Json pictures = read_json("data.json")["images"];
  for (const int number : {2, 3}) {
    const std::string held_out = pictures[number]["file_path"];
    folder.write("photos/" + std::to_string(number) + ".png",
                 read_file(folder / "shapes/images" / held_out));
  }
  folder.write("r.csv", "image_id,caption\n1,no words fit\n2,a red circle\n3,a large square\n");
  const Json result = eval({"--image_folder=photos", "--references=r.csv"});
  const Outcome scored =
      run_limn({"score", "--references=r.csv", "--predictions=vis/vis.json", "--json"}, launch);
  EXPECT_EQ(Json::parse(scored.out)["metrics"], result["metrics"]);
  EXPECT_EQ(Json::parse(scored.out)["missing"], Json::array({"1"}));
}

TEST_F(Eval, TakesAFoldersIdsAndReferencesFromCoco) {
  ASSERT_EQ(run_limn({"synth", "--num_images=8", "--seed=7"}, launch).status, 0);
  const Words images{"--image_folder=shapes/images", "--num_images=6"};
  const Json listed = eval(images + Words{"--coco_json=shapes/captions.json", "--language_eval"});
  EXPECT_EQ(listed["predictions"][5]["image_id"],
            read_json("shapes/captions.json")["images"][5]["id"]);
  EXPECT_GT(listed["metrics"]["Bleu_1"], 0);
  EXPECT_EQ(eval(images + Words{"--references=shapes/captions.json"})["metrics"],
            listed["metrics"]);
}

TEST_F(Eval, CaptionSeesTheSamePixelsAsThePreparedData) {
  const Json predictions = eval({"--sample_max=0", "--split=train"})["predictions"];
  Words files{"--json", "--sample_max=0", "--batch_size=3"};
  for (const Json& p : predictions)
    files.push_back("shapes/images/" + p["file_name"].get<std::string>());
  const std::vector<Json> lines = lines_of(caption(files).out);
  ASSERT_EQ(lines.size(), 10U);
  for (size_t i = 0; i < lines.size(); ++i)
    EXPECT_EQ(lines[i]["caption"], predictions[i]["caption"]);
}

TEST_F(Eval, CaptionReportsEachFileFromFoldersAndStandardInput) {
  make_photos();
  const Outcome outcome =
      caption({"--json", "photos", "-"}, "photos/deeper/c.png\r\n\nabsent.jpg\n");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("2 of 5 could not be captioned"));
  const std::vector<Json> lines = lines_of(outcome.out);
  ASSERT_EQ(lines.size(), 5U);
  EXPECT_EQ(lines[0]["file"], "photos/a 'b'.png");
  EXPECT_LT(lines[0]["logprob"], 0);
  EXPECT_TRUE(lines[1].contains("error") && lines[4].contains("error"));
  EXPECT_NEAR(lines[2]["logprob"], lines[3]["logprob"], 1e-5);
  EXPECT_EQ(caption({"photos/deeper"}).out,
            "photos/deeper/c.png\t" + lines[2]["caption"].get<std::string>() + "\n");
}

TEST_F(Eval, AFileNameCannotBreakALineOrCommandTheTerminal) {
  folder.write("odd/a\tb\nc\x1B[2J.png", read_file(folder / "shapes/images/000001.png"));
  folder.write("odd/d\n\x1B[2J.png", "broken");
  const Outcome outcome = caption({"odd"});
  EXPECT_THAT(outcome.out, ::testing::StartsWith("odd/a\\tb\\nc\\x1b[2J.png\t"));
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("odd/d\\n\\x1b[2J.png"), Not(HasSubstr("\x1B"))));
}

TEST_F(Eval, TheFlagsForFieldsApplyToTheReferencesOfEvalAndTrain) {
  std::string table = "file,mask,short,long\n";
  const Json pair = read_json("data.json");
  for (const Json& image : pair["images"]) {
    table += image["file_path"].get<std::string>() + ",m.png,caf\xE9 in the sun," +
             image["captions"][0].get<std::string>() + "\n";
  }
  folder.write("r.csv", table);
  const Words flags{"--references=r.csv", "--encoding=cp1252"};
  EXPECT_THAT(run(Words{"eval", "--model=model_id.safetensors"} + flags).err,
              HasSubstr("--caption_column"));
  EXPECT_TRUE(eval(flags + Words{"--caption_column=long"})["metrics"].contains("CIDEr"));
  EXPECT_EQ(
      run(train_command(flags + Words{"--id=b", "--max_iters=1", "--caption_column=long"})).status,
      0);
}

}  // namespace
}  // namespace limn::test
