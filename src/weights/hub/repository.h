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
  Repository(ModelName name, Progress& progress, Sleep sleep);

  bool offline() const { return client_.settings.offline; }
  /// Empty unless the cache has all of them.
  std::vector<Path> cached_weights();
  /// One of these two must have found the weights before the others are called.
  std::vector<Path> weights();

  std::optional<Path> find(const std::string& file);
  bool knows(const std::string& file) const;

 private:
  std::unique_ptr<File> lock_for_download() const;
  std::vector<Path> download_weights();
  std::optional<Path> fetch(const std::string& file);
  Answer ask_in_commit(const std::string& file);
  Answer ask(const std::string& revision, const std::string& file);
  std::string explain_refusal(const Answer& answer) const;
  std::string url_of(const std::string& revision, const std::string& file) const;
  template <class Action>
  auto naming_the_failure(const std::string& lead, const Action& action) const;

  ModelName name_;
  Client client_;
  ModelCache cache_;
  std::optional<Token> token_;
  std::string commit_;  ///< Empty until it is known.
  bool made_up_commit_ = false;
  std::string wanted_;  ///< The file that is being looked for.
};

}  // namespace limn::hub
