#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "limn/core/error.h"
#include "limn/core/file.h"

namespace limn {

/// An input file was modified while in use. Everything that was read before that is valid.
class FileChanged : public Error {
 public:
  explicit FileChanged(const Path& file);
};

/// Detects that files are overwritten, as by cp, while they are being read. Timestamps alone are
/// not enough, because cluster jobs touch files to save them from being purged.
class FileWatch {
 public:
  /// `file` stays open, so it may be renamed or deleted. `others` must stay at their paths.
  FileWatch(const File& file, std::vector<Path> others);

  /// A hash of the files' identities, sizes and change times when the watch began.
  uint64_t first_stamp() const { return first_stamp_; }
  /// Throws FileChanged if a file's size or a sample of its blocks has changed. The blocks are read
  /// only after a timestamp has changed. Any thread may call this.
  void require_unchanged() const;
  /// Whether `require_unchanged` has seen a new timestamp. A small edit may then have gone unseen.
  bool was_touched() const { return checked_stamp_ != first_stamp_; }

 private:
  uint64_t stamp() const;

  const File& file_;
  std::vector<Path> others_;
  uint64_t first_stamp_;
  uint64_t sample_;
  std::vector<uint64_t> other_samples_;
  mutable std::atomic<uint64_t> checked_stamp_;
};

}  // namespace limn
