#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <regex>
#include <string>
#include <vector>

#include "limn/weights/snapshot.h"
#include "support/support.h"
#include "support/web_server.h"

namespace limn::test {

inline const std::string kName = "maker/net.v1";
inline const std::string kUrlPath = "/maker/net.v1/resolve/main/model.safetensors";
inline const std::string kCommit = "0123456789abcdef0123456789abcdef01234567";
inline const std::string kLaterCommit(40, 'b');
/// Of `sample_weights()`, by sha256sum.
inline const std::string kSha256 =
    "0a84631254b4d186b40357f59e959bb426177a19f66cf9f2bc39a1252359aff6";

inline std::string sample_weights() {
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"w":{"dtype":"U8","shape":[1000],"data_offsets":[0,1000]}})";
  std::string file(8, '\0');
  file[0] = static_cast<char>(header.size());
  file += header;
  for (int i = 0; i < 1000; ++i) file += static_cast<char>(i % 251);
  return file;
}

/// A hub that redirects to a file server on another port, as the real one does, with an empty
/// cache and an environment that leads nowhere else.
class HubTest : public ::testing::Test {
 protected:
  HubTest() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN",
          "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
          "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      set(name, "");
    }
    set("HOME", folder / "home");
    set("HF_HOME", folder.path());
    set("HF_ENDPOINT", hub.url());
    set("no_proxy", "*");
  }

  ~HubTest() override {
    for (const auto& [name, value] : saved_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  /// Until the test ends.
  void set(const char* name, const std::string& value) {
    const char* before = std::getenv(name);
    saved_.emplace(name, before != nullptr ? std::optional<std::string>(before) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  /// Its pauses take no time, and are noted in `pauses`.
  Snapshot open(const std::string& name = kName) {
    return {name, silent_,
            [this](std::chrono::seconds time, const Progress&) { pauses.push_back(time.count()); }};
  }
  Path find(const std::string& name = kName) { return open(name).weights().at(0); }
  std::string failure(const std::string& name = kName) {
    return error_of([&] { find(name); });
  }

  Reply redirect() const {
    return {.status = 302,
            .headers = {{"Location", files.url() + "/blob"},
                        {"X-Repo-Commit", kCommit},
                        {"X-Linked-Etag", '"' + kSha256 + '"'},
                        {"X-Linked-Size", std::to_string(weights.size())}},
            .body = "Found"};
  }

  /// Answers for `commits` and `branches` with the real hub's headers.
  Reply serve(const Request& request) const {
    std::smatch parts;
    if (!std::regex_match(request.path, parts, std::regex(".*/resolve/([^/]+)/(.+)")))
      return {.status = 400};
    const std::string commit = branches.contains(parts[1]) ? branches.at(parts[1]) : parts[1].str();
    if (!commits.contains(commit))
      return {.status = 404, .headers = {{"X-Error-Code", "RevisionNotFound"}}};
    Reply reply{.status = 404, .headers = {{"X-Error-Code", "EntryNotFound"}}};
    if (const auto file = commits.at(commit).find(parts[2]); file != commits.at(commit).end())
      reply = file->second == weights ? redirect() : Reply{.body = file->second};
    reply.headers["X-Repo-Commit"] = commit;
    return reply;
  }

  /// A plain web server that has only model.safetensors.
  static WebServer::Handler mirror_of(const Reply& reply) {
    return [reply](const Request& request) {
      return request.path.ends_with("/model.safetensors") ? reply : Reply{.status = 404};
    };
  }

  /// The hub, but for its next `times` answers about `file`.
  WebServer::Handler failing(const std::string& file, const Reply& reply, int times = 1000) const {
    return [=, this](const Request& request) mutable {
      return request.path.ends_with("/" + file) && times-- > 0 ? reply : serve(request);
    };
  }

  /// What the hub was asked for, after "resolve/".
  std::vector<std::string> asked() const {
    std::vector<std::string> paths;
    for (const Request& request : hub.requests())
      paths.push_back(request.path.substr(request.path.find("resolve/") + 8));
    return paths;
  }

  static WebServer::Handler always(const Reply& reply) {
    return [reply](const Request&) { return reply; };
  }

  const TempFolder folder;
  const Path model = folder / "hub/models--maker--net.v1";
  const std::string weights = sample_weights();
  std::map<std::string, std::map<std::string, std::string>> commits{
      {kCommit, {{"model.safetensors", weights}, {"config.json", "{}"}}}};
  std::map<std::string, std::string> branches{{"main", kCommit}};
  std::vector<int64_t> pauses;
  WebServer::Handler on_file = [this](const Request& ask) { return serve_file(ask, weights); };
  WebServer::Handler on_hub = [this](const Request& request) { return serve(request); };
  WebServer files{[this](const Request& request) { return on_file(request); }};
  WebServer hub{[this](const Request& request) { return on_hub(request); }};

 private:
  Progress silent_;
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace limn::test
