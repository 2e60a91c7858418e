#include "limn/weights/snapshot.h"

#include <fmt/format.h>

#include <system_error>
#include <thread>

#include "limn/core/error.h"
#include "repository.h"
#include "shards.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

/// A broken link or an unreadable entry counts as a file, so that reading it reports the fault.
std::optional<Path> find_in(const Path& folder, const std::string& file) {
  std::error_code ignored;
  Path path = folder / file;
  if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return std::nullopt;
  return path;
}

std::vector<Path> weights_in(const Path& folder) {
  hub::WeightFiles found =
      hub::find_weight_files([&](const std::string& file) { return find_in(folder, file); });
  if (!found.paths.empty()) return std::move(found.paths);
  throw Error(fmt::format("the folder {} has {}", folder.string(), found.missing));
}

}  // namespace

void sleep_unless_cancelled(std::chrono::seconds time, const Progress& progress) {
  const auto end = std::chrono::steady_clock::now() + time;
  progress.throw_if_cancelled();
  while (std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    progress.throw_if_cancelled();
  }
}

Snapshot::Snapshot(const std::string& name, Progress& progress, const Sleep& sleep,
                   const SnapshotUse& use)
    : name_(name) {
  const Path path = name;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status) || (fs::exists(status) && path.filename() == hub::kIndexFile)) {
    folder_ = fs::is_directory(status) ? path : fs::absolute(path).parent_path();
    weights_ = weights_in(*folder_);
  } else if (fs::exists(status)) {
    // The config.json beside a file of any other name may be another model's.
    if (path.filename() == kWeightsFile) folder_ = path.parent_path();
    weights_ = {path};
  } else if (const std::optional<hub::ModelName> parsed = hub::parse_model_name(name)) {
    repository_ = std::make_unique<hub::Repository>(*parsed, progress, sleep, use);
    weights_ = repository_->weights();
  } else {
    throw Error(fmt::format(
        "cannot read the weights file '{}': {}; ``cnn_model`` takes a file, a folder, a "
        "Hugging Face name such as timm/vgg16.tv_in1k or owner/name@revision, or 'random'",
        name, error.message()));
  }
}

Snapshot::~Snapshot() = default;

std::optional<Path> Snapshot::find(const std::string& file) const {
  if (repository_) return repository_->find(file);
  return folder_ ? find_in(*folder_, file) : std::nullopt;
}

bool Snapshot::knows(const std::string& file) const {
  return !repository_ || repository_->knows(file);
}

std::string Snapshot::commit() const { return repository_ ? repository_->commit() : ""; }

bool is_hub_name(const std::string& name) {
  std::error_code ignored;
  return hub::parse_model_name(name) && !fs::exists(name, ignored);
}

bool needs_download(const std::string& name) {
  if (!is_hub_name(name)) return false;
  Progress silent;
  hub::Repository repository(hub::parse_model_name(name).value(), silent, sleep_unless_cancelled,
                             {});
  return !repository.offline() && repository.cached_weights().empty();
}

}  // namespace limn
