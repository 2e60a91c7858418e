// scripts/get_coco.sh, against a loopback server that holds a COCO of four drawn pictures.
#include <fmt/format.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "support/process.h"
#include "support/web_server.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

/// Each archive's contents, by its path on the server.
std::map<std::string, std::string> make_archives() {
  const TempFolder folder;
  EXPECT_EQ(run_limn({"synth", "--output_dir", folder.path(), "--num_images", "4"}).status, 0);
  constexpr std::array kSplits{"train", "restval", "val", "test"};
  std::string records;
  std::map<std::string, nlohmann::json> annotations;
  int id = 0;
  for (const Path& picture : fs::directory_iterator(folder / "images")) {
    const Path name = Path(id == 0 ? "train2014" : "val2014") / picture.filename();
    folder.write(name, read_file(picture));
    const std::string caption = id % 2 == 0 ? "A cat, a cat." : "A cat; a cat.";
    const std::string sentence =
        fmt::format(R"({{"raw": "{}", "tokens": ["a", "cat", "a", "cat"]}})", caption);
    records += fmt::format(
        R"({0}{{"filepath": "{1}", "filename": "{2}", "split": "{3}", "cocoid": {4}, "sentences": [{5}, {5}]}})",
        id == 0 ? "" : ",", name.parent_path().string(), name.filename().string(), kSplits.at(id),
        id + 1, sentence);
    // The ids fall, so that sorting by them would change the order.
    nlohmann::json& file = annotations[name.parent_path()];
    file["images"].push_back({{"id", 40 - id}, {"file_name", name.filename()}});
    file["annotations"].push_back({{"image_id", 40 - id}, {"caption", caption}});
    ++id;
  }
  for (const auto& [part, file] : annotations)
    folder.write("annotations/captions_" + part + ".json", file.dump());
  folder.write("dataset_coco.json", fmt::format(R"({{"images": [{}]}})", records));
  folder.write("dataset_flickr8k.json", "{}");
  const auto zip = [&](const Words& names) {
    return Process(Words{"zip", "-qr", "-"} + names, {.folder = folder.path()}).finish().out;
  };
  return {{"/zips/train2014.zip", zip({"train2014"})},
          {"/zips/val2014.zip", zip({"val2014"})},
          {"/annotations_trainval2014.zip", zip({"annotations"})},
          {"/caption_datasets.zip", zip({"dataset_coco.json", "dataset_flickr8k.json"})}};
}

class GetCoco : public ::testing::Test {
 protected:
  Outcome run(const Words& arguments = {}) const {
    return Process(Words{source_folder() / "scripts/get_coco.sh"} + arguments,
                   {.folder = folder.path(),
                    .environment = {{"COCO_IMAGES_URL", server.url() + "/zips"},
                                    {"COCO_CAPTIONS_URL", server.url()},
                                    {"COCO_ANNOTATIONS_URL", server.url()},
                                    {"LIMN_BUILD_DIR", built_in},
                                    {"no_proxy", "*"}}})
        .finish();
  }

  static void expect_prepared(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("4 images (2 train, 1 val, 1 test)"));
  }

  /// The Range header of each GET of an archive.
  Words downloads_of(const std::string& path) const {
    Words ranges;
    for (const Request& request : server.requests()) {
      if (request.method == "GET" && request.path == path)
        ranges.push_back(request.header("Range"));
    }
    return ranges;
  }

  const TempFolder folder;
  Path built_in = build_folder();
  const std::map<std::string, std::string> archives = make_archives();
  std::function<void(const Request&, Reply&)> spoil = [](const Request&, Reply&) {};
  WebServer server{[this](const Request& request) {
    Reply reply = serve_file(request, archives.at(request.path));
    spoil(request, reply);
    return reply;
  }};
};

TEST_F(GetCoco, PreparesKarpathysSplitAndThenHasNothingToDo) {
  expect_prepared(run());
  EXPECT_TRUE(fs::exists(folder / "coco/cocotalk.h5"));
  EXPECT_TRUE(fs::exists(folder / "coco/cocotalk.json"));
  EXPECT_FALSE(fs::exists(folder / "coco/downloads/val2014.zip"));
  const size_t requests = server.requests().size();

  const Outcome again = run();
  EXPECT_EQ(again.status, 0);
  EXPECT_EQ(again.out, "");
  const auto full_size = fs::file_size(folder / "coco/cocotalk.h5");
  expect_prepared(run({"--image_size", "32"}));
  EXPECT_LT(fs::file_size(folder / "coco/cocotalk.h5"), full_size);
  EXPECT_EQ(server.requests().size(), requests);
}

TEST_F(GetCoco, PreparesNeuralTalk2sSplitBesideKarpathys) {
  expect_prepared(run({"my data"}));
  const std::string karpathys = read_file(folder / "my data/cocotalk.json");
  // The real counts are too many for four pictures.
  EXPECT_THAT(run({"--split", "neuraltalk2", "my data"}).err,
              HasSubstr("--num_val 5000 and --num_test 5000"));
  const Outcome outcome = run({"my data", "--split=neuraltalk2", "--num_val=1", "--num_test=1"});
  expect_prepared(outcome);
  EXPECT_THAT(outcome.err, HasSubstr(R"(--input_h5 my\ data/neuraltalk2.h5)"));
  EXPECT_EQ(read_file(folder / "my data/cocotalk.json"), karpathys);
  for (const auto& [path, contents] : archives) EXPECT_EQ(downloads_of(path).size(), 1) << path;
  EXPECT_FALSE(fs::exists(folder / "my data/downloads/annotations_trainval2014.zip"));

  // Val's ids and then train's are 39, 38, 37, 40. Python 2 shuffles them so after seed(123).
  Words splits;
  const auto prepared = nlohmann::json::parse(read_file(folder / "my data/neuraltalk2.json"));
  for (const auto& image : prepared["images"])
    splits.push_back(image["id"].dump() + ' ' + image["split"].get<std::string>());
  EXPECT_THAT(splits, ElementsAre("38 val", "37 test", "40 train", "39 train"));

  EXPECT_THAT(run({"--split", "coco"}).err, HasSubstr("takes karpathy or neuraltalk2"));
  EXPECT_EQ(run({"--split"}).status, 2);
}

TEST_F(GetCoco, KeepsNeuralTalk2sThresholdAndLengthUnlessGivenOthers) {
  for (const char* part : {"dataset_coco.json", "train2014", "val2014"})
    folder.write(Path("coco") / part, "");
  permissions(folder.write("double/limn", "#!/bin/sh\necho \"$@\""), fs::perms::owner_all);
  built_in = folder / "double";
  EXPECT_THAT(run().out, HasSubstr("--word_count_threshold 5 --max_length 16 "));
  EXPECT_THAT(run({"-tokenizer", "char"}).out, HasSubstr("--max_length 64 "));
  // limn takes a flag's last value.
  EXPECT_THAT(run({"--max_length", "20"}).out, ::testing::EndsWith("--max_length 20\n"));
}

TEST_F(GetCoco, ContinuesBrokenDownloads) {
  folder.write("my data/downloads/val2014.zip.partial",
               archives.at("/zips/val2014.zip").substr(0, 100));
  spoil = [](const Request&, Reply& reply) {
    if (reply.status == 200) reply.cut_after = 50;
  };
  expect_prepared(run({"my data"}));
  EXPECT_THAT(downloads_of("/zips/train2014.zip"), ElementsAre("", "bytes=50-"));
  EXPECT_THAT(downloads_of("/zips/val2014.zip"), ElementsAre("bytes=100-"));
}

TEST_F(GetCoco, RestartsWhereTheServerKnowsNeitherRangesNorHead) {
  folder.write("coco/downloads/val2014.zip.partial", "PK");
  spoil = [&](const Request& request, Reply& reply) {
    reply = {.status = request.method == "HEAD" ? 404 : 200, .body = archives.at(request.path)};
  };
  expect_prepared(run());
}

TEST_F(GetCoco, RemovesADamagedArchiveAndKeepsTheRest) {
  spoil = [](const Request& request, Reply& reply) {
    if (request.path == "/zips/val2014.zip") reply.body.replace(400, 20, 20, 'x');
  };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("val2014.zip was damaged"));
  EXPECT_FALSE(fs::exists(folder / "coco/val2014"));

  spoil = [](const Request&, Reply&) {};
  expect_prepared(run());
  EXPECT_EQ(downloads_of("/zips/train2014.zip").size(), 1);
}

TEST_F(GetCoco, SaysWhereToPutAnArchiveThatItCannotFetch) {
  spoil = [](const Request&, Reply& reply) { reply = {.status = 404}; };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("save it as coco/downloads/caption_datasets.zip"));

  for (const auto& [path, contents] : archives) {
    folder.write("coco/downloads" / Path(path).filename(), contents);
  }
  expect_prepared(run());
}

TEST_F(GetCoco, ChecksTheDiskBeforeDownloading) {
  spoil = [](const Request&, Reply& reply) {
    reply.headers["Content-Length"] = "100000000000000000";
  };
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("free and needs 675000000.0 GB"));
  for (const Request& request : server.requests()) EXPECT_EQ(request.method, "HEAD");
}

TEST_F(GetCoco, RefusesAFolderThatAnotherRunIsUsing) {
  File lock(folder.write("coco/downloads/lock", ""), File::Mode::kUpdate);
  ASSERT_TRUE(lock.try_lock());
  const Outcome outcome = run();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("another run"));
}

}  // namespace
}  // namespace limn::test
