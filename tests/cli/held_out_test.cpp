// No model is scored on an image that it was trained on.
#include "cli/tiny_run.h"
#include "limn/image/image.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

class HeldOutImages : public TinyRun {
 protected:
  void SetUp() override {
    TinyRun::SetUp();
    train({"--max_iters=1"});
    const Json json = read_json("data.json");
    for (const Json& image : json["images"])
      (image["split"] == "train" ? trained : unseen).push_back(image["file_path"]);
  }

  Image shape(const std::string& name) const { return read_image(folder / "shapes/images" / name); }

  /// Evaluates on these files, as a test split of another size and as a folder.
  void expect_left_out(const std::map<std::string, std::string>& files, int left_out) const {
    fs::remove_all(folder / "new");
    Json records;
    for (const auto& [name, bytes] : files) {
      folder.write(Path("new") / name, bytes);
      records.push_back({{"file_path", name},
                         {"captions", {"a red circle " + std::to_string(records.size())}},
                         {"split", "test"}});
    }
    folder.write("new.json", records.dump());
    ASSERT_EQ(run_limn({"prepro", "--captions=new.json", "--images_root=new", "--image_size=40",
                        "--output_h5=b.h5", "--output_json=b.json"},
                       launch)
                  .status,
              0);
    for (const Words& source : {Words{"--input_h5=b.h5", "--input_json=b.json"},
                                Words{"--image_folder=new", "--references=new.json"}}) {
      const Json result = eval(source);
      EXPECT_EQ(result["left_out"], left_out) << source[0];
      EXPECT_EQ(result["images"], files.size() - left_out) << source[0];
    }
  }

  std::vector<std::string> trained;
  std::vector<std::string> unseen;
};

TEST_F(HeldOutImages, AreThoseThatNoEarlierRunTrainedOn) {
  const Json before = eval({"--language_eval"});
  EXPECT_EQ(before["left_out"], 0);
  prepare({"--num_test=9"});
  const Json after = eval({"--language_eval"});
  EXPECT_EQ(after["left_out"], 4);
  for (const char* key : {"images", "loss", "metrics", "predictions"})
    EXPECT_EQ(after[key], before[key]) << key;

  train({"--max_iters=1", "--start_from=model_id.safetensors"});
  EXPECT_EQ(eval({})["left_out"], 4);
  EXPECT_EQ(eval({"--split=train"})["left_out"], 0);
  EXPECT_EQ(eval({"--image_folder=shapes/images", "--references=data.json"})["left_out"], 10);
  EXPECT_EQ(eval({"--image_folder=shapes/images"})["images"], 20);
}

TEST_F(HeldOutImages, AreKnownByTheirPixelsUnderAnyName) {
  expect_left_out(
      {{"copy.png", encode_png(shape(trained[0]))}, {"other.png", encode_png(shape(unseen[0]))}},
      1);
}

TEST_F(HeldOutImages, AreKnownByNameWhenResizedAndCompressedAgain) {
  expect_left_out({{trained[0], encode_jpeg(resize(shape(trained[0]), 90, 70))},
                   {unseen[0], encode_png(shape(unseen[0]))}},
                  1);
}

TEST_F(HeldOutImages, IncludeOtherPicturesOfTheSameName) {
  std::map<std::string, std::string> files;
  for (size_t i = 0; i < trained.size(); ++i) files[trained[i]] = encode_png(shape(unseen[i]));
  expect_left_out(files, 0);
}

TEST_F(HeldOutImages, MustExist) {
  for (const std::string& name : unseen) fs::remove(folder / "shapes/images" / name);
  EXPECT_THAT(failure({"eval", "--model=model_id.safetensors", "--image_folder=shapes/images",
                       "--references=data.json"}),
              AllOf(HasSubstr("all 10 of these images"), HasSubstr("none is left")));
}

TEST_F(HeldOutImages, AreFoundForAModelThatListsOnlyNames) {
  // The fixtures were trained on the same shapes.
  const Path fixtures = source_folder() / "data/fixtures/format1";
  for (const char* name : {"data.h5", "data.json"}) folder.write(name, read_file(fixtures / name));
  folder.write("model_id.last.safetensors", read_file(fixtures / "model_idlstm.last.safetensors"));
  const std::map<std::string, std::string> files{{trained[0], encode_png(shape(trained[0]))},
                                                 {trained[1], encode_png(shape(unseen[1]))},
                                                 {unseen[0], encode_png(shape(unseen[0]))}};
  expect_left_out(files, 1);
  fs::rename(folder / "data.h5", folder / "moved.h5");
  expect_left_out(files, 2);
  fs::rename(folder / "moved.h5", folder / "data.h5");

  // It goes on with other pictures of the same names, and must not forget the first ones.
  ASSERT_EQ(run_limn({"synth", "--num_images=20", "--output_dir=b", "--seed=7"}, launch).status, 0);
  ASSERT_EQ(run_limn({"prepro", "--captions=b/captions.json", "--images_root=b/images",
                      "--num_val=0", "--image_size=36", "--output_h5=c.h5", "--output_json=c.json"},
                     launch)
                .status,
            0);
  train({"--start_from=model_id.last.safetensors", "--input_h5=c.h5", "--input_json=c.json",
         "--max_iters=1"});
  expect_left_out(files, 1);
}

}  // namespace
}  // namespace limn::test
