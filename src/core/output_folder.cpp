#include "limn/core/output_folder.h"

#include <fmt/format.h>

#include <sstream>
#include <utility>

#include "limn/core/error.h"
#include "limn/core/hash.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = ".limn-manifest";

std::string entry_for(const Path& name, std::string_view contents) {
  return fmt::format("{} {}", to_hex(hash_text(contents)), name.string());
}

fs::file_type type_of(const Path& file) {
  std::error_code ignored;
  return fs::symlink_status(file, ignored).type();
}

}  // namespace

OutputFolder::OutputFolder(Path folder, std::string setting)
    : folder_(std::move(folder)), setting_(std::move(setting)) {
  const fs::file_type type = type_of(folder_ / kManifest);
  if (type == fs::file_type::not_found) return;
  if (type == fs::file_type::symlink) refuse_to_replace(folder_ / kManifest, setting_);
  std::istringstream lines(read_file(folder_ / kManifest));
  for (std::string line; std::getline(lines, line);) entries_.insert(line);
}

bool OutputFolder::has_manifest() const { return exists(folder_ / kManifest); }

void OutputFolder::start_manifest() {
  if (manifest_) return;
  make_folder(folder_);
  manifest_ = std::make_unique<File>(folder_ / kManifest, File::Mode::kAppend);
}

bool OutputFolder::may_replace(const Path& name) const {
  const Path file = folder_ / name;
  const fs::file_type type = type_of(file);
  if (type != fs::file_type::regular) return type == fs::file_type::not_found;
  return fs::is_empty(file) || entries_.contains(entry_for(name, read_file(file)));
}

void OutputFolder::require_replaceable(const Path& name) const {
  if (!may_replace(name)) refuse_to_replace(folder_ / name, setting_);
}

void OutputFolder::write(const Path& name, std::string_view contents) {
  require_replaceable(name);
  // The manifest is written first, so that a kill never leaves one of limn's files unlisted.
  claim(name, contents);
  make_folder((folder_ / name).parent_path());
  AtomicFile output(folder_ / name);
  output.file().write_at(0, std::as_bytes(std::span(contents)));
  // Pictures are written by the thousand and can be made again, so they do not wait for the disk.
  output.commit_unsynced();
}

void OutputFolder::claim(const Path& name, std::string_view contents) {
  std::string entry = entry_for(name, contents);
  if (!entries_.insert(entry).second) return;
  start_manifest();
  entry += '\n';
  manifest_->write_at(manifest_->size(), std::as_bytes(std::span(entry)));
}

void refuse_to_replace(const Path& file, std::string_view setting) {
  const bool is_link = type_of(file) == fs::file_type::symlink;
  throw Error(fmt::format(
      "{} {}, so it is left as it is; move it away, or choose another {}", file.string(),
      is_link ? "is a symbolic link" : "exists and is not as limn wrote it", setting));
}

}  // namespace limn
