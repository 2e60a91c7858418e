#include "sidecars.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include <unistd.h>
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/image/image.h"
#include "limn/process/process_progress.h"

namespace limn::cli {
namespace {

Path sidecar_of(const Path& picture) { return Path(picture).replace_extension(".txt"); }

bool is_folder(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::is_directory(name, ignored);
}

void visit_pictures(const std::string& name, const std::function<void(const Path&)>& visit) {
  if (is_folder(name)) return visit_images(name, ProcessProgress(), visit);
  visit(name);
}

void visit_neighbours(const Path& picture, const std::function<void(const Path&)>& visit) {
  std::error_code unlisted;
  for (const auto& file :
       std::filesystem::directory_iterator(absolute(picture).parent_path(), unlisted)) {
    if (!file.is_directory(unlisted) && is_image(file)) visit(file);
  }
}

/// Finds the pictures whose names differ from a neighbour's only in the ending. The neighbour
/// counts even if it was not asked for, since whatever reads the sidecar would take it for both.
class SharedStems {
 public:
  /// The names of the pictures that share this one's sidecar, if there are several.
  std::set<std::string> sharers_of(const Path& picture) {
    const uint64_t folder = hash_text(picture.parent_path().native());
    if (folders_.insert(folder).second) {
      std::vector<uint64_t> stems;
      visit_neighbours(picture, [&](const Path& file) {
        stems.push_back(hash_text(file.stem().native(), folder));
      });
      std::ranges::sort(stems);
      visit_neighbours(picture, [&](const Path& file) {
        const uint64_t stem = hash_text(file.stem().native(), folder);
        if (std::ranges::equal_range(stems, stem).size() > 1) shared_[stem].insert(file.filename());
      });
    }
    const auto found = shared_.find(hash_text(picture.stem().native(), folder));
    return found != shared_.end() ? found->second : std::set<std::string>();
  }

 private:
  std::set<uint64_t> folders_;
  std::map<uint64_t, std::set<std::string>> shared_;
};

}  // namespace

Sidecars::Sidecars(std::vector<std::string> names, bool overwrite, const std::string& job)
    : names_(std::move(names)), overwrite_(overwrite) {
  if (overwrite_ && !names_.empty()) {
    marker_ = (is_folder(names_[0]) ? Path(names_[0]) : Path(names_[0]).parent_path()) /
              ".limn-overwriting";
    job_ = to_hex(hash_text(fmt::format("{}\n{}", job, fmt::join(names_, "\n")))) + "\n";
    if (std::error_code absent; is_regular_file(marker_, absent) && read_file(marker_) == job_)
      resumed_from_ = last_write_time(marker_);
  }
  SharedStems stems;
  int64_t sharing = 0;
  std::string example;
  for (const std::string& name : names_) {
    const int64_t before = wanted_ + kept_;
    visit_pictures(name, [&](const Path& picture) {
      const bool is_wanted = needs_one(picture);
      ++(is_wanted ? wanted_ : kept_);
      if (!is_wanted) return;
      if (const std::set<std::string> sharers = stems.sharers_of(picture);
          !sharers.empty() && sharing++ == 0)
        example = fmt::format("{} would share {}", fmt::join(sharers, " and "),
                              sidecar_of(picture).string());
    });
    if (wanted_ + kept_ == before) empty_folders_.push_back(name);
  }
  if (sharing == 0) return;
  throw Error(
      fmt::format("{}{}, so nothing was written; rename or move one of them", example,
                  sharing > 2 ? fmt::format(" ({} pictures are in such a clash)", sharing) : ""));
}

bool Sidecars::needs_one(const Path& picture) const {
  std::error_code absent;
  // A picture that is missing is passed on, so that it is reported.
  if (!exists(picture, absent)) return true;
  if (overwrite_)
    return !resumed_from_ || last_write_time(sidecar_of(picture), absent) <= *resumed_from_;
  return !exists(symlink_status(sidecar_of(picture), absent)) &&
         !exists(Path(picture).replace_extension(".TXT"), absent);
}

void Sidecars::for_each_group(size_t size,
                              const std::function<void(const std::vector<Path>&)>& take) const {
  if (!marker_.empty() && !resumes() && access(absolute(marker_).parent_path().c_str(), W_OK) == 0)
    write_file_atomically(marker_, job_);
  std::vector<Path> group;
  for (const std::string& name : names_) {
    visit_pictures(name, [&](const Path& picture) {
      if (needs_one(picture)) group.push_back(picture);
      if (group.size() == size) take(std::exchange(group, {}));
    });
  }
  if (!group.empty()) take(group);
  if (std::error_code absent; !marker_.empty()) remove(marker_, absent);
}

void Sidecars::write(const Path& picture, const std::string& caption) const {
  const Path sidecar = sidecar_of(picture);
  if (sidecar == picture)
    throw Error(
        fmt::format("{} would be its own sidecar; give it a picture's ending", picture.string()));
  // Trainers take each line for a caption of its own, or read only the first.
  std::string line;
  for (const char c : caption) {
    if (c != '\n' && c != '\r') {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  // Somebody may have written one since the walk came past.
  if (needs_one(picture)) write_file_atomically(sidecar, line + "\n");
}

}  // namespace limn::cli
