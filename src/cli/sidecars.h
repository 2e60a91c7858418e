// `caption --sidecar`: a.txt beside a.jpg.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <optional>
#include "limn/core/file.h"

namespace limn::cli {

/// The pictures that need a sidecar. It walks the folders twice and keeps no list of their files,
/// so that a tree of any size takes about the same memory.
class Sidecars {
 public:
  /// Counts the pictures among `names`, which are files and folders. Throws if two pictures would
  /// share a sidecar that is to be written.
  /// `job` stands for the command, so that one which overwrites can tell its own stopped run.
  Sidecars(std::vector<std::string> names, bool overwrite, const std::string& job);

  int64_t wanted() const { return wanted_; }
  /// How many pictures keep the sidecar that they have.
  int64_t kept() const { return kept_; }
  bool resumes() const { return resumed_from_.has_value(); }
  const std::vector<std::string>& empty_folders() const { return empty_folders_; }

  /// Gives the pictures that need one, in groups of at most `size`.
  void for_each_group(size_t size, const std::function<void(const std::vector<Path>&)>& take) const;
  /// A sidecar appears whole or not at all, so one that exists is never left from a stopped run.
  void write(const Path& picture, const std::string& caption) const;

 private:
  bool needs_one(const Path& picture) const;

  std::vector<std::string> names_;
  bool overwrite_;
  /// A run that overwrites keeps this file while it lasts. Sidecars that are newer are its own.
  Path marker_;
  std::string job_;
  std::optional<std::filesystem::file_time_type> resumed_from_;
  int64_t wanted_ = 0;
  int64_t kept_ = 0;
  std::vector<std::string> empty_folders_;
};

}  // namespace limn::cli
