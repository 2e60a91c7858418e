// Revisions, shards, and the other files of a model.
#include "hub_fixture.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

const std::string kIndex = "model.safetensors.index.json";
const std::string kTwoShards =
    R"({"weight_map": {"a": "s-1.safetensors", "b": "s-2.safetensors", "c": "s-1.safetensors"}})";

class Snapshots : public HubTest {
 protected:
  Snapshots() {
    other_weights.back() ^= 1;
    commits[kCommit]["other.json"] = "[1]";
    commits[kLaterCommit] = {
        {"model.safetensors", other_weights}, {"config.json", "[2]"}, {"other.json", "[2]"}};
  }

  std::string text_of(const std::string& file, const std::string& name = kName) {
    return read_file(open(name).find(file).value());
  }
  std::string failure_to_find(const std::string& file) {
    return error_of([&] { open().find(file); });
  }

  /// Someone pushes to main just after the first request.
  void push_meanwhile() {
    on_hub = [this](const Request& request) {
      Reply reply = serve(request);
      branches["main"] = kLaterCommit;
      return reply;
    };
  }

  void shard() {
    commits[kCommit] = {
        {kIndex, kTwoShards}, {"s-1.safetensors", weights}, {"s-2.safetensors", other_weights}};
  }

  std::string other_weights = weights;
};

TEST_F(Snapshots, EveryFileComesFromTheCommitOfTheWeights) {
  push_meanwhile();
  EXPECT_EQ(text_of("config.json"), "{}");
  EXPECT_EQ(text_of("other.json"), "[1]");
  EXPECT_THAT(asked(), ElementsAre("main/model.safetensors", kCommit + "/config.json",
                                   kCommit + "/other.json"));
}

TEST_F(Snapshots, AMirrorOfBranchesWillDoUntilTheBranchMoves) {
  on_hub = [&](const Request& request) {
    return request.path.find("/main/") == std::string::npos ? Reply{.status = 404} : serve(request);
  };
  EXPECT_EQ(text_of("config.json"), "{}");
  branches["main"] = kLaterCommit;
  EXPECT_THAT(failure_to_find("other.json"),
              AllOf(HasSubstr(kCommit), HasSubstr("delete the folder " + model.string())));
  fs::remove_all(model);
  EXPECT_EQ(text_of("other.json"), "[2]");
}

TEST_F(Snapshots, AMirrorThatNamesNoCommitStillGivesOtherFilesLater) {
  on_hub = [&](const Request& request) {
    return request.path == kUrlPath ? Reply{.body = weights} : Reply{.body = "[3]"};
  };
  find();
  EXPECT_EQ(text_of("other.json"), "[3]");
  EXPECT_EQ(asked().back(), "main/other.json");
}

TEST_F(Snapshots, ARevisionIsABranchATagOrACommit) {
  branches["v1.0"] = branches["refs%2Fpr%2F1"] = kLaterCommit;
  const std::vector<std::string> names{kName + "@" + kLaterCommit, kName + "@v1.0",
                                       kName + "@refs/pr/1"};
  EXPECT_TRUE(needs_download(names[0]));
  for (const char* offline : {"0", "1"}) {
    set("HF_HUB_OFFLINE", offline);
    EXPECT_EQ(read_file(find()), weights);
    for (const std::string& name : names) {
      EXPECT_EQ(read_file(find(name)), other_weights);
      EXPECT_EQ(text_of("config.json", name), "[2]");
    }
  }
  EXPECT_EQ(read_file(model / "refs/refs/pr/1"), kLaterCommit);
  set("HF_HUB_OFFLINE", "0");
  EXPECT_FALSE(needs_download(names[0]));
  EXPECT_THAT(failure(kName + "@v9"), HasSubstr("no branch, tag or commit v9"));
}

TEST_F(Snapshots, AnAbsenceIsRememberedAsHuggingFaceHubRemembersIt) {
  EXPECT_FALSE(open().find("absent.json"));
  EXPECT_TRUE(fs::exists(model / ".no_exist" / kCommit / "absent.json"));
  set("HF_HUB_OFFLINE", "1");
  EXPECT_FALSE(open().find("absent.json"));
  EXPECT_THAT(failure_to_find("other.json"),
              AllOf(HasSubstr("other.json"), HasSubstr("HF_HUB_OFFLINE")));
}

TEST_F(Snapshots, AFailureIsNeitherAnAbsenceNorRemembered) {
  find();
  on_file = always({.status = 404});
  for (const Reply& reply : {Reply{.status = 503}, Reply{.status = 429}, Reply{.status = 401},
                             Reply{.status = 404, .headers = {{"X-Error-Code", "RepoNotFound"}}},
                             Reply{.status = 302, .headers = {{"Location", files.url()}}},
                             Reply{.body = "<html>Sign in</html>"}, Reply{.body = "[1"},
                             Reply{.body = "[1] ", .cut_after = 3}}) {
    on_hub = always(reply);
    EXPECT_THAT(failure_to_find("other.json"), HasSubstr("other.json")) << reply.status;
  }
  on_hub = failing("other.json", {.status = 503}, 1);
  EXPECT_EQ(text_of("other.json"), "[1]");
}

TEST_F(Snapshots, ACachedFileThatIsDamagedIsFetchedAgain) {
  fs::resize_file(open().find("other.json").value(), 2);
  EXPECT_EQ(text_of("other.json"), "[1]");
}

TEST_F(Snapshots, ACachedCommitWithoutWeightsDoesNotHoldTheBranchBack) {
  folder.write(model / "refs/main", kLaterCommit);
  folder.write(model / "snapshots" / kLaterCommit / "config.json", "[2]");
  folder.write(model / ".no_exist" / kLaterCommit / "model.safetensors", "");
  EXPECT_EQ(text_of("config.json"), "{}");
}

TEST_F(Snapshots, ShardsComeFromOneCommitAndAreCached) {
  shard();
  push_meanwhile();
  const std::vector<Path> shards = open().weights();
  ASSERT_EQ(shards.size(), 2);
  EXPECT_EQ(read_file(shards[0]), weights);
  EXPECT_EQ(read_file(shards[1]), other_weights);
  EXPECT_FALSE(needs_download(kName));
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(open().weights(), shards);
}

TEST_F(Snapshots, AModelWithAShardMissingIsNotCachedAndOnlyThatShardIsFetched) {
  shard();
  fs::remove(open().weights().at(1));
  EXPECT_TRUE(needs_download(kName));
  const size_t before = asked().size();
  EXPECT_EQ(read_file(open().weights().at(1)), other_weights);
  EXPECT_THAT(asked(), ::testing::SizeIs(before + 2));
  EXPECT_EQ(asked().back(), kCommit + "/s-2.safetensors");
}

TEST_F(Snapshots, AFolderMayHoldShards) {
  const Path index = folder.write("net/" + kIndex, kTwoShards);
  const Path first = folder.write("net/s-1.safetensors", weights);
  EXPECT_THAT(failure(folder / "net"), HasSubstr("has no s-2.safetensors"));
  const Path second = folder.write("net/s-2.safetensors", weights);
  EXPECT_THAT(open(folder / "net").weights(), ElementsAre(first, second));
  EXPECT_THAT(open(index).weights(), ElementsAre(first, second));
}

TEST_F(Snapshots, AnIndexNamesOnlyFilesBesideIt) {
  for (const char* index : {R"({"weight_map": {"a": "../s.safetensors"}})",
                            R"({"weight_map": {"a": 1}})", R"({"weight_map": {}})", "[]"}) {
    fs::remove_all(model);
    commits[kCommit] = {{kIndex, index}};
    EXPECT_THAT(failure(), HasSubstr("weight_map"));
    EXPECT_THAT(asked().back(), ::testing::EndsWith(kIndex));
  }
}

TEST_F(Snapshots, OnlyAModelSafetensorsOwnsTheFilesBesideIt) {
  const Path config = folder.write("net/config.json", "{}");
  const Snapshot own = open(folder.write("net/model.safetensors", weights));
  EXPECT_EQ(own.find("config.json"), config);
  EXPECT_FALSE(own.find("absent.json"));
  // A snapshot's folder that was copied without its blobs has such links.
  fs::create_symlink("nowhere", folder / "net/broken.json");
  EXPECT_TRUE(own.find("broken.json"));
  EXPECT_FALSE(open(folder.write("net/vgg.safetensors", weights)).find("config.json"));
}

}  // namespace
}  // namespace limn::test
