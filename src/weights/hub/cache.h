#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn::hub {

/// One model's part of the cache that huggingface_hub uses too:
///
///     models--<owner>--<name>/blobs/<sha256>
///                             snapshots/<commit>/<file>    a link to the blob
///                             .no_exist/<commit>/<file>    empty; the commit has no such file
///                             refs/<revision>              holds the commit
class ModelCache {
 public:
  ModelCache(const Path& root, const std::string& repository);

  const Path& folder() const { return folder_; }
  /// Returns the cached commits of `revision`: the one in refs/ first, and then any placeholder.
  std::vector<std::string> commits_of(const std::string& revision) const;
  bool is_placeholder(const std::string& revision, const std::string& commit) const;
  /// Returns nothing if the file is missing or incomplete.
  std::optional<Path> find(const std::string& commit, const std::string& file) const;
  bool is_absent(const std::string& commit, const std::string& file) const;

  /// Makes the folders, and waits until no other limn is downloading this model. The functions
  /// below need the lock.
  [[nodiscard]] std::unique_ptr<File> lock(Progress& progress) const;
  Path blob(const std::string& sha256) const { return folder_ / "blobs" / sha256; }
  /// The path of an unfinished download. `sha256` is empty when the server has not named it.
  Path partial(const std::string& sha256) const { return blob(sha256 + ".limn.incomplete"); }
  /// Makes a blob the one that `find` returns.
  Path link(const std::string& commit, const std::string& file, const std::string& sha256) const;
  void mark_absent(const std::string& commit, const std::string& file) const;
  /// `placeholder` says that the server named no commit, so limn chose a name in its place.
  void set_commit(const std::string& revision, const std::string& commit, bool placeholder) const;

 private:
  Path ref(const std::string& revision) const { return folder_ / "refs" / revision; }
  Path placeholder_ref(const std::string& revision) const;

  Path folder_;
};

}  // namespace limn::hub
