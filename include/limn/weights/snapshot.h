#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn {
namespace hub {
class Repository;
}

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kConfigFile = "config.json";

using Sleep = std::function<void(std::chrono::seconds, const Progress&)>;
/// Polls `progress` while it sleeps, so that a cancellation ends even a long pause.
void sleep_unless_cancelled(std::chrono::seconds time, const Progress& progress);

struct SnapshotUse {
  std::string setting = "cnn_model";  ///< Messages tell the user to change this one.
  /// If set, it is given config.json before any weights are downloaded, and may throw
  /// UnsupportedModel.
  std::function<void(const Path&)> inspect_config;
};

/// The files of one model: those of a local folder, or of one commit on the Hugging Face hub.
class Snapshot {
 public:
  /// `name` is a weights file, a folder, or `owner/name[@revision]`, whose weights are downloaded
  /// into the standard cache if need be. `progress` must outlive this object, because `find` also
  /// logs to it and is cancelled by it. `sleep` makes the pauses between attempts.
  Snapshot(const std::string& name, Progress& progress, const Sleep& sleep = sleep_unless_cancelled,
           const SnapshotUse& use = {});
  ~Snapshot();

  const std::string& name() const { return name_; }
  /// Empty for a local model.
  std::string commit() const;
  /// One file, or the shards that model.safetensors.index.json lists.
  const std::vector<Path>& weights() const { return weights_; }

  /// Returns the path of another of the model's files, downloading it if need be, or nothing if the
  /// model has no such file. Throws if that cannot be found out, so that a failure is never
  /// mistaken for absence.
  std::optional<Path> find(const std::string& file) const;
  /// Whether `find` can answer without the network.
  bool knows(const std::string& file) const;

 private:
  std::string name_;
  std::vector<Path> weights_;
  /// A local model's folder. It is unset for a weights file on its own.
  std::optional<Path> folder_;
  std::unique_ptr<hub::Repository> repository_;
};

/// Whether `name` has the form of a Hugging Face name, and no file or folder here has it.
bool is_hub_name(const std::string& name);
/// Whether making a Snapshot of `name` would go to the network.
bool needs_download(const std::string& name);

}  // namespace limn
