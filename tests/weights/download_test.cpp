
#include <array>
#include <future>
#include <vector>

#include "hub_fixture.h"
#include "limn/core/error.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

class Download : public HubTest {
 protected:
  /// The download fails with this message, and leaves nothing that could pass for weights.
  void expect_discarded(const std::string& message) {
    EXPECT_THAT(failure(), AllOf(HasSubstr(message), HasSubstr("``cnn_model`` FOLDER")));
    for (const char* part : {"blobs", "refs", "snapshots"}) EXPECT_TRUE(fs::is_empty(model / part));
  }

  std::vector<std::string> ranges_asked() const {
    std::vector<std::string> ranges;
    for (const Request& request : files.requests()) {
      if (request.headers.contains("Range")) ranges.push_back(request.header("Range"));
    }
    return ranges;
  }

  int attempts = 0;
  const Path partial = model / "blobs" / (kSha256 + ".limn.incomplete");
};

class Watcher : public Progress {
 public:
  void begin(const Task& task) override { begun = task; }
  void update(int64_t done, std::string_view /*note*/) override { on_update(done); }
  void log(LogLevel level, std::string_view message) override {
    if (level == LogLevel::kWarning) warnings.emplace_back(message);
  }
  void throw_if_cancelled() const override {
    if (is_cancelled()) throw Cancelled("cancelled");
  }

  Task begun;
  std::vector<std::string> warnings;
  std::function<void(int64_t)> on_update = [](int64_t) {};
  std::function<bool()> is_cancelled = [] { return false; };
};

TEST_F(Download, RefusesAWrongChecksum) {
  std::string altered = weights;
  altered.back() ^= 1;
  on_file = always({.body = altered});
  expect_discarded("SHA-256");
  on_hub = mirror_of({.headers = {{"X-Repo-Commit", kCommit}, {"ETag", kSha256}}, .body = altered});
  expect_discarded("SHA-256");
}

TEST_F(Download, DoesNotTakeAFileServersTagForAChecksum) {
  on_hub = mirror_of({.headers = {{"ETag", std::string(64, 'a')}}, .body = weights});
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Download, RefusesABodyShorterThanItsLength) {
  on_hub = mirror_of({.body = weights, .cut_after = 500});
  expect_discarded("connection");
}

TEST_F(Download, WithoutALengthGoesByTheFilesOwnHeader) {
  on_hub = mirror_of({.body = weights, .without_length = true, .cut_after = 500});
  expect_discarded("it has 500 bytes where its header declares 1098");
  on_hub = mirror_of({.body = weights, .without_length = true});
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Download, RefusesWhatIsNotAModel) {
  const std::string bad_header("\2\0\0\0\0\0\0\0[]", 10);
  for (const std::string& body : {std::string("<html>Sign in</html>"), std::string(), bad_header}) {
    on_hub = mirror_of({.body = body});
    expect_discarded("not a safetensors file");
  }
}

TEST_F(Download, ExplainsARefusalAndDoesNotRepeatIt) {
  on_hub = always({.status = 401});
  expect_discarded("set HF_TOKEN");
  on_hub = always({.status = 403, .headers = {{"X-Error-Code", "GatedRepo"}}});
  expect_discarded("accept its terms at " + hub.url() + "/" + kName);
  on_hub = always({.status = 404});
  expect_discarded("has no model.safetensors or model.safetensors.index.json; check the name");
  on_hub = always({.status = 302, .headers = {{"Location", kUrlPath}}});
  expect_discarded("redirects");
  on_hub = always(redirect());
  for (const int status : {403, 404}) {
    on_file = always({.status = status});
    expect_discarded("after a redirect");
  }
  EXPECT_THAT(pauses, ElementsAre());
}

TEST_F(Download, TriesAgainWhileAServerIsBusy) {
  for (const int status : {408, 429, 500, 502, 503, 504}) {
    for (const char* file : {"model.safetensors", "config.json"}) {
      fs::remove_all(model);
      pauses.clear();
      on_hub = failing(file, {.status = status, .body = "Busy"}, 2);
      const Snapshot snapshot = open();
      EXPECT_EQ(read_file(snapshot.weights().at(0)), weights);
      EXPECT_EQ(read_file(snapshot.find("config.json").value()), "{}");
      EXPECT_THAT(pauses, ElementsAre(1, 2)) << status << " for " << file;
    }
  }
}

TEST_F(Download, BacksOffAndThenGivesUp) {
  on_file = always({.status = 503});
  expect_discarded("HTTP 503, at the last of 6 attempts; try again later");
  EXPECT_THAT(pauses, ElementsAre(1, 2, 4, 8, 8));
}

TEST_F(Download, WaitsForAsLongAsTheServerAsks) {
  const auto pause_after = [&](const std::string& header, const std::string& value) {
    fs::remove_all(model);
    on_hub = failing("model.safetensors", {.status = 429, .headers = {{header, value}}}, 1);
    find();
    return pauses.back();
  };
  EXPECT_EQ(pause_after("Retry-After", "17"), 17);
  EXPECT_EQ(pause_after("Retry-After", "0"), 0);
  EXPECT_EQ(pause_after("Retry-After", "soon"), 1);
  EXPECT_EQ(pause_after("RateLimit", R"("resolvers";r=0;t=55)"), 56);
  EXPECT_EQ(pause_after("RateLimit", R"("resolvers";r=10;t=55)"), 1);

  fs::remove_all(model);
  on_hub = always({.status = 503, .headers = {{"Retry-After", "3600"}}});
  expect_discarded("a pause of 3600 s; try again after that");
}

TEST_F(Download, GivesUpOnAStall) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "0.2");
  // Only the last attempt stalls, since each stall takes a second or two.
  on_hub = [&](const Request&) {
    if (++attempts < 6) return Reply{.status = 503};
    return Reply{.body = weights, .cut_after = 0, .then_stall = true};
  };
  expect_discarded("raise HF_HUB_DOWNLOAD_TIMEOUT");
}

TEST_F(Download, ContinuesWhereTheConnectionBroke) {
  on_file = [&](const Request& request) {
    Reply reply = serve_file(request, weights);
    reply.cut_after = 150;
    return reply;
  };
  EXPECT_EQ(read_file(find()), weights);
  // These are more than the attempts that are allowed to gain nothing.
  EXPECT_THAT(ranges_asked(), ElementsAre("bytes=150-", "bytes=300-", "bytes=450-", "bytes=600-",
                                          "bytes=750-", "bytes=900-", "bytes=1050-"));
}

TEST_F(Download, ContinuesAnEarlierRunAndReportsItsProgress) {
  folder.write(partial, weights.substr(0, 300));
  Watcher watcher;
  int64_t reached = 0;
  watcher.on_update = [&](int64_t done) { reached = done; };
  EXPECT_EQ(read_file(Snapshot(kName, watcher).weights().at(0)), weights);
  EXPECT_THAT(ranges_asked(), ElementsAre("bytes=300-"));
  EXPECT_EQ(watcher.begun.already_done, 300);
  EXPECT_EQ(watcher.begun.total, weights.size());
  EXPECT_EQ(reached, weights.size());
  EXPECT_FALSE(fs::exists(partial));
}

TEST_F(Download, RestartsIfTheServerIgnoresRanges) {
  folder.write(partial, weights.substr(0, 300));
  on_file = always({.body = weights});
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Download, FinishesAnEarlierRunThatHadEveryByteOrTooMany) {
  for (const std::string& kept : {weights, weights + "more"}) {
    fs::remove_all(model);
    folder.write(partial, kept);
    EXPECT_EQ(read_file(find()), weights);
  }
}

TEST_F(Download, DropsAnEarlierStartThatWasWrong) {
  folder.write(partial, weights.substr(0, 300) + "wrong");
  expect_discarded("SHA-256");
  EXPECT_EQ(read_file(find()), weights);
}

TEST_F(Download, SeveralAtOnceFetchItOnce) {
  const auto get = [&] { return read_file(find()); };
  std::array results{std::async(std::launch::async, get), std::async(std::launch::async, get),
                     std::async(std::launch::async, get)};
  for (auto& result : results) EXPECT_EQ(result.get(), weights);
  EXPECT_EQ(files.requests().size(), 1);
  EXPECT_EQ(hub.requests().size(), 2);
}

TEST_F(Download, CancellingEndsAPause) {
  on_hub = always({.status = 429, .headers = {{"Retry-After", "60"}}});
  Watcher watcher;
  int polls = 0;
  watcher.is_cancelled = [&] { return !watcher.warnings.empty() && ++polls > 2; };
  EXPECT_THROW(Snapshot(kName, watcher), Cancelled);
  EXPECT_THAT(watcher.warnings, ElementsAre(HasSubstr("trying again in 60 s")));
  EXPECT_EQ(hub.requests().size(), 1);
}

TEST_F(Download, CancellingEndsAWaitForAnotherProcess) {
  File lock(folder.write("hub/.locks/models--maker--net.v1/limn.lock", ""), File::Mode::kUpdate);
  ASSERT_TRUE(lock.try_lock());
  Watcher watcher;
  watcher.is_cancelled = [] { return true; };
  EXPECT_THROW(Snapshot(kName, watcher), Cancelled);
}

TEST_F(Download, ALaterFileIsCancelledByTheSameProgress) {
  Watcher watcher;
  const Snapshot snapshot(kName, watcher);
  watcher.is_cancelled = [] { return true; };
  EXPECT_THROW(snapshot.find("other.json"), Cancelled);
}

TEST_F(Download, CancellingStopsAStalledTransferAndKeepsWhatArrived) {
  on_file = always({.body = weights, .cut_after = 500, .then_stall = true});
  Watcher watcher;
  int64_t reached = 0;
  watcher.on_update = [&](int64_t done) { reached = done; };
  watcher.is_cancelled = [&] { return reached == 500; };
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THROW(Snapshot(kName, watcher), Cancelled);
  // The stall alone would end the transfer after 30 seconds.
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(25));
  EXPECT_EQ(read_file(partial), weights.substr(0, 500));
  EXPECT_TRUE(fs::is_empty(model / "refs"));
}

}  // namespace
}  // namespace limn::test
