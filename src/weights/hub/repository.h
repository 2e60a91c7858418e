#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache.h"
#include "download.h"
#include "name.h"

namespace limn::hub {

/// A model on the hub, seen through the cache. The weights decide the commit, and every other file
/// comes from that one.
class Repository {
 public:
  Repository(ModelName name, Progress& progress, Sleep sleep, SnapshotUse use);

  const std::string& commit() const { return commit_; }

  bool offline() const { return client_.settings.offline; }
  /// Returns the weight files if the cache has all of them, and otherwise none.
  std::vector<Path> cached_weights();
  /// Downloads the weight files if need be. This or `cached_weights` must have found them before
  /// `find` or `knows` is called, because that fixes the commit.
  std::vector<Path> weights();

  std::optional<Path> find(const std::string& file);
  bool knows(const std::string& file) const;

 private:
  std::unique_ptr<File> lock_for_download() const;
  std::vector<Path> download_weights();
  std::optional<Path> fetch(const std::string& file);
  Response request_in_commit(const std::string& file);
  Response request(const std::string& revision, const std::string& file);
  std::string explain_refusal(const Response& response) const;
  std::string url_of(const std::string& revision, const std::string& file) const;
  template <class Action>
  auto with_error_context(const std::string& lead, const Action& action) const;

  ModelName name_;
  SnapshotUse use_;
  Client client_;
  ModelCache cache_;
  std::optional<Token> token_;
  std::string commit_;  ///< Empty until it is known.
  bool placeholder_commit_ = false;
  std::string wanted_;  ///< The file that is being looked for.
};

}  // namespace limn::hub
