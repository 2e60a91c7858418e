#include "cache.h"

#include <chrono>
#include <system_error>
#include <thread>

#include "integrity.h"
#include "limn/core/error.h"
#include "name.h"
#include "text.h"

namespace limn::hub {
namespace {

namespace fs = std::filesystem;

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string folder_name(std::string name) {
  return "models--" + name.replace(name.find('/'), 1, "--");
}

/// Makes a model's folders, and returns the file that guards them.
std::unique_ptr<File> open_for_writing(const Path& model) {
  const Path locks = model.parent_path() / ".locks" / model.filename();
  try {
    for (const Path& folder : {locks, model / "blobs", model / "refs", model / "snapshots"}) {
      make_folder(folder);
    }
    return std::make_unique<File>(locks / "limn.lock", File::Mode::kUpdate);
  } catch (const Error& error) {
    throw Error(std::string(error.what()) + "; set HF_HUB_CACHE to a folder that you can write");
  }
}

}  // namespace

ModelCache::ModelCache(const Path& root, const std::string& repository)
    : folder_(root / folder_name(repository)) {}

Path ModelCache::placeholder_ref(const std::string& revision) const {
  return ref(revision == kMainRevision ? "unversioned" : revision + ".unversioned");
}

std::vector<std::string> ModelCache::commits_of(const std::string& revision) const {
  if (is_hex(revision, kCommitDigits)) return {revision};
  std::vector<std::string> commits;
  for (const Path& file : {ref(revision), placeholder_ref(revision)}) {
    if (is_file(file)) commits.push_back(trimmed(read_file(file)));
  }
  return commits;
}

bool ModelCache::is_placeholder(const std::string& revision, const std::string& commit) const {
  return is_file(placeholder_ref(revision)) &&
         trimmed(read_file(placeholder_ref(revision))) == commit;
}

std::optional<Path> ModelCache::find(const std::string& commit, const std::string& file) const {
  Path path = folder_ / "snapshots" / commit / file;
  if (is_file(path) && find_corruption(File(path, File::Mode::kRead), file).empty()) return path;
  return std::nullopt;
}

bool ModelCache::is_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

std::unique_ptr<File> ModelCache::lock(Progress& progress) const {
  auto file = open_for_writing(folder_);
  if (file->try_lock()) return file;
  progress.log(LogLevel::kInfo,
               "waiting for another process that is downloading into " + folder_.string());
  while (!file->try_lock()) {
    progress.throw_if_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return file;
}

Path ModelCache::link(const std::string& commit, const std::string& file,
                      const std::string& sha256) const {
  Path path = folder_ / "snapshots" / commit / file;
  make_folder(path.parent_path());
  fs::remove(path);
  std::error_code no_links;
  fs::create_symlink(blob(sha256).lexically_relative(path.parent_path()), path, no_links);
  if (no_links) fs::rename(blob(sha256), path);
  return path;
}

void ModelCache::mark_absent(const std::string& commit, const std::string& file) const {
  const Path marker = folder_ / ".no_exist" / commit / file;
  make_folder(marker.parent_path());
  write_file_atomically(marker, "");
}

void ModelCache::set_commit(const std::string& revision, const std::string& commit,
                            bool placeholder) const {
  if (revision == commit) return;
  make_folder(ref(revision).parent_path());
  if (placeholder) write_file_atomically(placeholder_ref(revision), commit);
  // A placeholder must not displace a real commit, whose other files would then be out of reach.
  if (!placeholder || !is_file(ref(revision))) write_file_atomically(ref(revision), commit);
}

}  // namespace limn::hub
