#include "limn/train/run_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/process/log.h"

namespace limn {
namespace {

/// A link counts even if it leads nowhere.
bool is_there(const Path& file) { return exists(symlink_status(file)); }

}  // namespace

RunPaths::RunPaths(const Path& folder, const std::string& id) : stem_(folder / ("model_id" + id)) {
  if (id.find('/') != std::string::npos) {
    throw UsageError(
        "``id`` is part of a file's name, so it cannot hold '/'; use ``checkpoint_path``");
  }
}

RunFiles::RunFiles(const Path& folder, const std::string& id) : RunPaths(folder, id) {
  // The lock is also the proof that the folder can be written to.
  do {
    try {
      make_folder(folder);
      lock_ = std::make_unique<File>(stem() + ".lock", File::Mode::kUpdate);
    } catch (const Error& error) {
      throw Error(fmt::format("``checkpoint_path``: {}", error.what()));
    }
    if (!lock_->try_lock()) {
      throw Error(
          fmt::format("another run is writing {}.*; stop it, or choose another ``id``", stem()));
    }
  } while (!lock_->still_at_path());
}

RunFiles::~RunFiles() {
  std::error_code ignored;
  // limn writes nothing into its lock, so one with contents is somebody else's file.
  if (is_empty(lock_->path(), ignored)) std::filesystem::remove(lock_->path(), ignored);
}

void RunFiles::move_all_aside() const {
  if (!is_taken(stem())) return;
  const std::string aside = free_stem();
  for (const char* ending : kEndings) {
    if (is_there(stem() + ending)) std::filesystem::rename(stem() + ending, aside + ending);
  }
  log_warning(fmt::format("earlier files with this id are moved aside to {}.*", aside));
}

Path RunFiles::copy_best_aside() const {
  Path copy = free_stem() + kBest;
  // A checkpoint is never written in place, so a second name is as good as a copy and takes no
  // room.
  std::error_code unsupported;
  create_hard_link(best(), copy, unsupported);
  if (unsupported) copy_file(best(), copy);
  return copy;
}

bool RunFiles::is_taken(const std::string& stem) {
  return std::ranges::any_of(kEndings, [&](const char* ending) { return is_there(stem + ending); });
}

std::string RunFiles::free_stem() const {
  for (int n = 1;; ++n) {
    if (std::string aside = fmt::format("{}.earlier{}", stem(), n); !is_taken(aside)) return aside;
  }
}

}  // namespace limn
