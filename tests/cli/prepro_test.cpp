#include <csignal>
#include <nlohmann/json.hpp>

#include "support/process.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

class Prepro : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(run_limn({"synth", "--output_dir", ".", "--num_images", "12"}, launch).status, 0);
  }

  static Words command(const Words& more) {
    return Words{"prepro", "--input_json", "captions.json", "--images_root", "images"} + more;
  }
  Outcome prepro(const Words& more) { return run_limn(command(more), launch); }

  std::string outputs() const {
    EXPECT_FALSE(fs::exists(folder / "data.h5.partial"));
    EXPECT_FALSE(fs::exists(folder / "data.json.partial"));
    return read_file(folder / "data.h5") + read_file(folder / "data.json");
  }

  TempFolder folder;
  Launch launch{.folder = folder.path()};
};

TEST_F(Prepro, ReportsWhatItKeptAndSkipped) {
  folder.write("images/000008.png", "<html>");
  const Outcome outcome = prepro({"-num_val", "0", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json result = json::parse(outcome.out);
  EXPECT_EQ(result["images"], 11);
  EXPECT_EQ(result["captions"], 55);
  EXPECT_EQ(result["splits"], (json{{"train", 11}, {"val", 0}, {"test", 0}}));
  EXPECT_EQ(result["vocab_size"],
            json::parse(read_file(folder / "data.json"))["ix_to_word"].size());
  ASSERT_EQ(result["skipped"].size(), 1U);
  EXPECT_EQ(result["skipped"][0]["file"], "000008.png");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("000008.png"), HasSubstr("UNK")));
}

TEST_F(Prepro, StrictListsEveryBadImageAndWritesNothing) {
  fs::remove(folder / "images/000002.png");
  fs::resize_file(folder / "images/000003.png", 60);
  fs::resize_file(folder / "images/000004.png", 0);
  const auto entries = [&] { return std::distance(fs::directory_iterator(folder.path()), {}); };
  const auto before = entries();
  const Outcome outcome = prepro({"--num_val", "1", "--strict"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("000002.png"), HasSubstr("000003.png"), HasSubstr("000004.png")));
  EXPECT_EQ(entries(), before);
}

TEST_F(Prepro, WrongUsageIsStatus2) {
  EXPECT_EQ(prepro({}).status, 2);
  EXPECT_EQ(prepro({"--num_val", "-1"}).status, 2);
  EXPECT_EQ(prepro({"--num_val", "1", "--image_size", "0"}).status, 2);
  EXPECT_EQ(prepro({"--num_val", "1", "--output_json", "captions.json"}).status, 2);
}

TEST_F(Prepro, AFullDiskAtAnyStageLeavesTheEarlierPair) {
  ASSERT_EQ(prepro({"--num_val", "1", "--image_size", "32"}).status, 0);
  const std::string before = outputs();
  const uint64_t size = fs::file_size(folder / "data.h5");
  for (const uint64_t limit : {uint64_t{2000}, size / 2, size - 1}) {
    launch.file_size_limit = limit;
    const Outcome outcome = prepro({"--num_val", "2", "--image_size", "32"});
    EXPECT_EQ(outcome.status, 1) << limit;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("free some space"), Not(HasSubstr("HDF5"))));
    EXPECT_TRUE(outputs() == before);
  }
}

TEST_F(Prepro, AnInterruptLeavesTheEarlierPair) {
  ASSERT_EQ(prepro({"--num_val", "1", "--image_size", "8"}).status, 0);
  const std::string before = outputs();
  // Far more work than can end before the signal arrives.
  json records = json::array();
  for (int id = 0; id < 5000; ++id) {
    records.push_back(
        {{"file_path", "000001.png"}, {"id", id}, {"captions", {"a shape", "a form"}}});
  }
  folder.write("captions.json", records.dump());
  Process process(limn_command(command({"--num_val", "1", "--image_size", "512"})), launch);
  ASSERT_TRUE(process.wait_for_log("decoding"));
  process.send(SIGINT);
  EXPECT_EQ(process.finish().status, 128 + SIGINT);
  EXPECT_TRUE(outputs() == before);
}

TEST_F(Prepro, ReadsRealCocoFiles) {
  const Path coco = real_data_folder() / "coco-mini";
  if (!fs::exists(coco)) GTEST_SKIP() << coco << " is absent";
  const Outcome outcome =
      run_limn({"prepro", "--captions", coco / "annotations/captions_train2017.json",
                coco / "annotations/captions_val2017.json", "--images_root", coco, "--num_val",
                "30", "--image_size", "16", "--strict", "--json"},
               launch);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(json::parse(outcome.out)["splits"], (json{{"train", 308}, {"val", 30}, {"test", 0}}));
}

}  // namespace
}  // namespace limn::test
