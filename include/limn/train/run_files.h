#pragma once

#include <array>
#include <memory>
#include <string>

#include "limn/core/file.h"

namespace limn {

/// The files of one `checkpoint_path` and `id`.
class RunPaths {
 public:
  RunPaths(const Path& folder, const std::string& id);

  Path best() const { return stem_ + kBest; }
  Path last() const { return stem_ + kLast; }
  Path report() const { return stem_ + kReport; }
  Path page() const { return stem_ + kPage; }
  Path events() const { return stem_ + kEvents; }
  /// The start of the names of the data sets that runs with this id have prepared.
  Path data() const { return stem_ + ".data"; }
  /// A cache knows what it was made from, so a new run takes it over.
  Path features() const { return stem_ + ".features"; }

 protected:
  static constexpr const char* kBest = ".safetensors";
  static constexpr const char* kLast = ".last.safetensors";
  static constexpr const char* kReport = ".json";
  static constexpr const char* kPage = ".html";
  static constexpr const char* kEvents = ".tensorboard";
  static constexpr std::array kEndings{kLast, kBest, kReport, kPage, kEvents};

  const std::string& stem() const { return stem_; }

 private:
  std::string stem_;
};

/// A run's paths, with a lock that stops other runs from writing to them.
class RunFiles : public RunPaths {
 public:
  /// Makes the folder. Throws if it cannot be written to, or if another run has the id.
  RunFiles(const Path& folder, const std::string& id);
  RunFiles(const RunFiles&) = delete;
  RunFiles& operator=(const RunFiles&) = delete;
  ~RunFiles();

  /// Renames what an earlier run left to the id "<id>.earlier<n>", with a warning.
  void move_all_aside() const;
  /// Copies the best checkpoint to such an id, and returns the copy's path.
  Path copy_best_aside() const;

 private:
  static bool is_taken(const std::string& stem);
  std::string free_stem() const;

  std::unique_ptr<File> lock_;
};

}  // namespace limn
