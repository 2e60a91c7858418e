#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>

#include "limn/core/file.h"

namespace limn {

/// A folder that limn shares with its user. A copied picture does not show who put it there, so a
/// manifest in the folder lists the hash of each file that limn wrote, and only those are replaced.
class OutputFolder {
 public:
  /// `setting` chooses another folder, and errors name it. Nothing is made until the first write.
  OutputFolder(Path folder, std::string setting);

  const Path& path() const { return folder_; }

  bool has_manifest() const;
  /// Makes the manifest, even if there is nothing to list yet.
  void start_manifest();
  /// Adds to the manifest an existing file whose contents show that limn wrote it.
  void claim(const Path& name, std::string_view contents);

  /// Whether `name` is free, or is a file that limn wrote and nobody has changed.
  bool may_replace(const Path& name) const;
  void require_replaceable(const Path& name) const;
  /// Replaces the file by renaming, so that any hard link to it keeps the old contents.
  void write(const Path& name, std::string_view contents);

 private:
  Path folder_;
  std::string setting_;
  std::unordered_set<std::string> entries_;
  std::unique_ptr<File> manifest_;
};

/// Throws an Error which says that `file` is in the way, and that `setting` chooses another.
[[noreturn]] void refuse_to_replace(const Path& file, std::string_view setting);

}  // namespace limn
