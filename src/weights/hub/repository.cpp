#include "repository.h"

#include <fmt/format.h>

#include <utility>

#include "shards.h"
#include "text.h"

namespace limn::hub {
namespace {

constexpr long kNotFound = 404;
constexpr const char* kNoSuchFile = "EntryNotFound";

/// The hub gives a reason for a 404, and a plain web server does not. After a redirect, one without
/// a reason is a file server's fault.
bool says_absent(const Response& response) {
  return response.status == kNotFound && (response.error_code == kNoSuchFile ||
                                          (response.error_code.empty() && !response.redirected));
}

}  // namespace

Repository::Repository(ModelName name, Progress& progress, Sleep sleep, SnapshotUse use)
    : name_(std::move(name)),
      use_(std::move(use)),
      client_{settings_from_environment(), progress, std::move(sleep)},
      cache_(client_.settings.cache, name_.repository) {}

template <class Action>
auto Repository::with_error_context(const std::string& lead, const Action& action) const {
  try {
    return action();
  } catch (const Cancelled&) {
    throw;
  } catch (const UnsupportedModel&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format(
        "{}cannot download {}: {}. Or put the model's safetensors and JSON files in a folder by "
        "hand, and pass ``{}`` FOLDER",
        lead, url_of(name_.revision, wanted_), error.what(), use_.setting));
  }
}

std::vector<Path> Repository::cached_weights() {
  for (const std::string& commit : cache_.commits_of(name_.revision)) {
    WeightFiles found =
        find_weight_files([&](const auto& file) { return cache_.find(commit, file); });
    if (found.paths.empty()) continue;
    commit_ = commit;
    placeholder_commit_ = cache_.is_placeholder(name_.revision, commit);
    return std::move(found.paths);
  }
  return {};
}

std::vector<Path> Repository::weights() {
  if (std::vector<Path> cached = cached_weights(); !cached.empty()) return cached;
  wanted_ = kWeightsFile;
  return with_error_context(name_.repository + " is not a file or folder here, and limn ", [&] {
    const auto lock = lock_for_download();
    // Whoever held the lock has probably done the work.
    std::vector<Path> cached = cached_weights();
    return cached.empty() ? download_weights() : cached;
  });
}

std::vector<Path> Repository::download_weights() {
  client_.progress.log(LogLevel::kInfo, fmt::format("downloading {} into {}", name_.repository,
                                                    client_.settings.cache.string()));
  if (is_hex(name_.revision, kCommitDigits)) commit_ = name_.revision;
  if (const std::optional<Path> config = use_.inspect_config ? fetch(kConfigFile) : std::nullopt)
    use_.inspect_config(*config);
  WeightFiles found = find_weight_files([&](const auto& file) { return fetch(file); });
  if (found.paths.empty()) {
    throw Error(fmt::format(
        "the server has {}; check the name, and that the model is published as safetensors",
        found.missing));
  }
  // The revision's ref is written last, so that it never leads to an incomplete snapshot.
  fetch(kConfigFile);
  cache_.set_commit(name_.revision, commit_, placeholder_commit_);
  return std::move(found.paths);
}

bool Repository::knows(const std::string& file) const {
  return cache_.find(commit_, file) || cache_.is_absent(commit_, file);
}

std::optional<Path> Repository::find(const std::string& file) {
  if (knows(file)) return cache_.find(commit_, file);
  wanted_ = file;
  return with_error_context("", [&] {
    const auto lock = lock_for_download();
    return fetch(file);
  });
}

std::unique_ptr<File> Repository::lock_for_download() const {
  if (!offline()) return cache_.lock(client_.progress);
  throw Error(fmt::format("{} has no whole copy and HF_HUB_OFFLINE is set; unset it for one run",
                          client_.settings.cache.string()));
}

std::optional<Path> Repository::fetch(const std::string& file) {
  wanted_ = file;
  if (!commit_.empty() && knows(file)) return cache_.find(commit_, file);
  const Response response = request_in_commit(file);
  if (commit_.empty()) commit_ = response.commit;
  if (response.sha256.empty()) {
    // A proxy's 404 may be temporary, so only the hub's own is remembered.
    if (response.error_code == kNoSuchFile && !commit_.empty()) cache_.mark_absent(commit_, file);
    return std::nullopt;
  }
  if (commit_.empty()) {
    // huggingface_hub finds files only under something that looks like a commit.
    commit_ = response.sha256.substr(0, kCommitDigits);
    placeholder_commit_ = true;
  }
  return cache_.link(commit_, file, response.sha256);
}

/// Returns a response that has the file or says that there is none, and throws for any other.
Response Repository::request_in_commit(const std::string& file) {
  const bool pinned = !commit_.empty() && !placeholder_commit_;
  Response response = request(pinned ? commit_ : name_.revision, file);
  // Some mirrors serve only branches, which will do while the branch is still at the commit.
  const bool by_branch = pinned && commit_ != name_.revision && response.sha256.empty() &&
                         response.error_code != kNoSuchFile;
  if (by_branch) response = request(name_.revision, file);
  if (response.sha256.empty() && !says_absent(response)) throw Error(explain_refusal(response));
  const bool in_doubt = !response.commit.empty() || (by_branch && !response.sha256.empty());
  if (pinned && in_doubt && response.commit != commit_) {
    throw Error(
        fmt::format("the server does not serve commit {}, which the other files are from; delete "
                    "the folder {} to take them all anew",
                    commit_, cache_.folder().string()));
  }
  return response;
}

Response Repository::request(const std::string& revision, const std::string& file) {
  if (!token_) token_ = find_token(client_.settings, client_.progress);
  return download(url_of(revision, file), token_->value, cache_, client_);
}

std::string Repository::explain_refusal(const Response& response) const {
  const std::string said = fmt::format("the server answered HTTP {}", response.status);
  const std::string token =
      token_->value.empty()
          ? "set HF_TOKEN or run `hf auth login`"
          : fmt::format("the token in {} must be valid and allowed to read it", token_->source);
  if (response.error_code == "RevisionNotFound") {
    return fmt::format("the model has no branch, tag or commit {}; check the revision",
                       name_.revision);
  }
  if (response.error_code == "GatedRepo") {
    return fmt::format("the model is gated; accept its terms at {}/{}, and {}",
                       client_.settings.endpoint, name_.repository, token);
  }
  if (response.redirected && response.error_code.empty()) {
    return said + " after a redirect; check that no proxy blocks the hub's file servers";
  }
  // The hub answers 401 for a model that does not exist, so as not to reveal private ones.
  if (response.status == 401 || response.status == 403 || response.status == kNotFound) {
    return fmt::format("{}; check the name, and if the model is private, {}", said, token);
  }
  return said + "; check HF_ENDPOINT and any proxy";
}

std::string Repository::url_of(const std::string& revision, const std::string& file) const {
  // A revision such as refs/pr/1 is one segment of the address.
  std::string segment;
  for (const char c : revision) segment += c == '/' ? "%2F" : std::string(1, c);
  return fmt::format("{}/{}/resolve/{}/{}", client_.settings.endpoint, name_.repository, segment,
                     file);
}

}  // namespace limn::hub
