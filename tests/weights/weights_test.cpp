// Names, the cache and the environment. Downloads that go wrong are in download_test.cpp.
#include "hub_fixture.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

using Weights = HubTest;

TEST_F(Weights, TakesAFileOrAFolder) {
  const Path file = folder.write("net/model.safetensors", weights);
  EXPECT_EQ(find(file), file);
  EXPECT_EQ(find(folder / "net"), file);
  EXPECT_THAT(failure(folder.path()), HasSubstr("has no model.safetensors"));
}

TEST_F(Weights, AMistypedPathIsAMissingFileAndNotAName) {
  for (const char* path :
       {"model/weights.safetensors", "model/vgg.safetensor", "x.caffemodel", "model/VGG.caffemodel",
        "model/vgg.PTH", "./vgg16", "../vgg16", "/vgg16", "a/b/c", "my models/vgg", "vgg16",
        "model/", "", "a/b@", "a/b@../c", "a/b@c d", "a/b@2.pth"}) {
    EXPECT_THAT(failure(path), AllOf(HasSubstr(path), HasSubstr("No such file"),
                                     HasSubstr("``cnn_model`` takes")));
  }
  EXPECT_TRUE(hub.requests().empty());
}

TEST_F(Weights, DownloadsIntoTheStandardLayout) {
  const Path found = find();
  EXPECT_EQ(found, model / "snapshots" / kCommit / "model.safetensors");
  EXPECT_EQ(fs::read_symlink(found), "../../blobs/" + kSha256);
  EXPECT_EQ(read_file(model / "refs/main"), kCommit);
  EXPECT_EQ(read_file(found), weights);
  EXPECT_EQ(read_file(model / "snapshots" / kCommit / "config.json"), "{}");
  ASSERT_EQ(hub.requests().size(), 2);
  EXPECT_EQ(hub.requests()[0].method, "GET");
  EXPECT_EQ(hub.requests()[0].path, kUrlPath);
}

TEST_F(Weights, UsesWhatAnotherProgramCachedWithoutTheNetwork) {
  const Path cached = folder.write(model / "snapshots" / kCommit / "model.safetensors", weights);
  folder.write(model / "refs/main", kCommit);
  EXPECT_EQ(find(), cached);
  EXPECT_TRUE(hub.requests().empty());
}

TEST_F(Weights, ReusesTheBlobOfAnEarlierCommit) {
  folder.write(model / "blobs" / kSha256, weights);
  on_file = always({.body = weights, .cut_after = 1});
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Weights, ReplacesACachedFileThatWasCutShort) {
  fs::resize_file(find(), 500);
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Weights, OfflineUsesOnlyTheCache) {
  set("HF_HUB_OFFLINE", "True");
  EXPECT_THAT(failure(), AllOf(HasSubstr("HF_HUB_OFFLINE"), HasSubstr("``cnn_model`` FOLDER")));
  EXPECT_TRUE(hub.requests().empty());
  set("HF_HUB_OFFLINE", "0");
  const Path downloaded = find();
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(find(), downloaded);
}

TEST_F(Weights, TheMostSpecificVariableChoosesTheCache) {
  const auto cache = [&] { return find().parent_path().parent_path().parent_path().parent_path(); };
  set("HF_HOME", "");
  EXPECT_EQ(cache(), folder / "home/.cache/huggingface/hub");
  set("XDG_CACHE_HOME", folder / "xdg");
  EXPECT_EQ(cache(), folder / "xdg/huggingface/hub");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(cache(), folder / "home/hf/hub");
  set("HF_HUB_CACHE", folder / "models");
  EXPECT_EQ(cache(), folder / "models");
}

TEST_F(Weights, WorksWithAMirrorThatNamesNeitherCommitNorChecksum) {
  on_hub = mirror_of({.body = weights});
  const Path found = find();
  EXPECT_EQ(fs::canonical(found), fs::canonical(model / "blobs" / kSha256));
  EXPECT_EQ(found, model / "snapshots" / read_file(model / "refs/main") / "model.safetensors");
  EXPECT_EQ(find(), found);
  EXPECT_THAT(asked(), ElementsAre("main/model.safetensors", "main/config.json"));
}

TEST_F(Weights, SuchAMirrorLeavesARealCommitInPlace) {
  on_hub = mirror_of({.body = weights});
  folder.write(model / "refs/main", kCommit);
  const Path found = find();
  EXPECT_EQ(read_file(model / "refs/main"), kCommit);
  EXPECT_EQ(find(), found);
  EXPECT_THAT(asked(), ElementsAre("main/model.safetensors", "main/config.json"));
}

TEST_F(Weights, OnlyHexadecimalFromTheServerBecomesAFileName) {
  on_hub = mirror_of({.headers = {{"X-Repo-Commit", "../.."}, {"ETag", "../x"}}, .body = weights});
  EXPECT_EQ(find(), model / "snapshots" / kSha256.substr(0, 40) / "model.safetensors");
}

TEST_F(Weights, TheTokenGoesToTheHubAndNowhereElse) {
  set("HF_TOKEN", "sample\n");
  on_hub = [&](const Request& request) {
    if (request.path != kUrlPath) return serve(request);
    return Reply{.status = 307,
                 .headers = {{"Location", "/new/name/resolve/main/model.safetensors"}}};
  };
  EXPECT_EQ(read_file(find()), weights);
  EXPECT_EQ(hub.requests().at(0).header("Authorization"), "Bearer sample");
  EXPECT_EQ(hub.requests().at(1).header("Authorization"), "Bearer sample");
  EXPECT_EQ(files.requests().at(0).header("Authorization"), "");
}

TEST_F(Weights, UsesTheSavedTokenUnlessAVariableHasOne) {
  const auto sent = [&] {
    fs::remove_all(model);
    find();
    return hub.requests().back().header("Authorization");
  };
  EXPECT_EQ(sent(), "");
  folder.write("token", "saved\n");
  EXPECT_EQ(sent(), "Bearer saved");
  set("HF_TOKEN_PATH", folder.write("elsewhere", "moved"));
  EXPECT_EQ(sent(), "Bearer moved");
  set("HF_TOKEN", "given");
  EXPECT_EQ(sent(), "Bearer given");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(sent(), "");
}

TEST_F(Weights, ARefusalSaysWhereTheTokenIsButNotWhatItIs) {
  const Path file = folder.write("token", "expired");
  on_hub = always({.status = 401});
  EXPECT_THAT(failure(),
              AllOf(HasSubstr("the token in " + file.string()), Not(HasSubstr("expired"))));
}

TEST_F(Weights, GoesThroughAProxy) {
  on_file = mirror_of({.body = weights});
  set("no_proxy", "");
  set("NO_PROXY", "");
  set("http_proxy", files.url());
  EXPECT_EQ(read_file(find()), weights);
  EXPECT_EQ(files.requests().at(0).path, hub.url() + kUrlPath);
  EXPECT_TRUE(hub.requests().empty());
}

TEST_F(Weights, NamesASettingThatIsWrong) {
  set("HF_HUB_CACHE", folder.write("a-file", ""));
  EXPECT_THAT(failure(), AllOf(HasSubstr("a-file"), HasSubstr("HF_HUB_CACHE")));
  set("HF_HUB_CACHE", "");
  set("HF_ENDPOINT", "file://" + folder.path().string());
  EXPECT_THAT(failure(), HasSubstr("check HF_ENDPOINT"));
  set("HF_HUB_DOWNLOAD_TIMEOUT", "soon");
  EXPECT_THAT(failure(), HasSubstr("HF_HUB_DOWNLOAD_TIMEOUT is 'soon'"));
}

}  // namespace
}  // namespace limn::test
