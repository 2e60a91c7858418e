#include "limn/train/run_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/core/log.h"

namespace limn {

RunPaths::RunPaths(const Path& folder, const std::string& id) : stem_(folder / ("model_id" + id)) {
  if (id.find('/') != std::string::npos) {
    throw UsageError("--id is part of a file's name, so it cannot hold '/'; use --checkpoint_path");
  }
}

RunFiles::RunFiles(const Path& folder, const std::string& id) : RunPaths(folder, id) {
  // The lock is also the proof that the folder can be written to.
  do {
    try {
      make_folder(folder);
      lock_ = std::make_unique<File>(stem() + ".lock", File::Mode::kUpdate);
    } catch (const Error& error) {
      throw Error(fmt::format("--checkpoint_path: {}", error.what()));
    }
    if (!lock_->try_lock()) {
      throw Error(
          fmt::format("another run is writing {}.*; stop it, or choose another --id", stem()));
    }
  } while (!lock_->still_at_path());
}

RunFiles::~RunFiles() {
  std::error_code ignored;
  std::filesystem::remove(lock_->path(), ignored);
}

void RunFiles::move_all_aside() const { move_aside({kLast, kBest, kReport, kPage, kEvents}); }

void RunFiles::move_best_aside() const { move_aside({kBest}); }

void RunFiles::move_aside(std::initializer_list<const char*> endings) const {
  const auto any_exists = [](const std::string& base, std::initializer_list<const char*> kinds) {
    return std::ranges::any_of(kinds,
                               [&](const char* k) { return std::filesystem::exists(base + k); });
  };
  if (!any_exists(stem(), endings)) return;
  std::string aside;
  for (int n = 1; aside.empty() || any_exists(aside, {kLast, kBest, kReport, kPage, kEvents});
       ++n) {
    aside = fmt::format("{}.earlier{}", stem(), n);
  }
  for (const char* ending : endings) {
    if (any_exists(stem(), {ending})) std::filesystem::rename(stem() + ending, aside + ending);
  }
  log_warning(fmt::format("earlier files with this id are moved aside to {}.*", aside));
}

}  // namespace limn
