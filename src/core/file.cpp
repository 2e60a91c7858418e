#include "limn/core/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "limn/core/error.h"

namespace limn {
namespace {

[[noreturn]] void fail(std::string_view action, const Path& path, int code = errno) {
  if (code == EINTR)
    throw Cancelled(fmt::format("a signal stopped the wait for {}", path.string()));
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  throw Error(fmt::format("cannot {} {}: {}{}", action, path.string(),
                          std::generic_category().message(code),
                          full ? "; free some space or write somewhere else" : ""));
}

int open_file(const Path& path, File::Mode mode) {
  const bool reading = mode == File::Mode::kRead;
  const std::string_view action = reading ? "read" : "write";
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) fail(action, path, EISDIR);
  const int flags = (reading ? O_RDONLY : O_RDWR | O_CREAT) |
                    (mode == File::Mode::kReplace ? O_TRUNC : 0) |
                    (mode == File::Mode::kAppend ? O_APPEND : 0);
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);

  if (descriptor < 0) fail(action, path);
  return descriptor;
}

/// Syncs the folder, so that a rename in it survives a power cut. Some file systems refuse, which
/// is not worth failing for.
void sync_folder(const Path& folder) {
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

Path partial_path(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) fail("write", path, EISDIR);
  Path partial = path.string() + ".partial";
  // Writing through a link would empty a file that has another name.
  if (std::filesystem::is_symlink(partial, ignored) ||
      (std::filesystem::is_regular_file(partial, ignored) && hard_link_count(partial, ignored) > 1))
    std::filesystem::remove(partial);
  return partial;
}

}  // namespace

File::File(Path path, Mode mode) : path_(std::move(path)), descriptor_(open_file(path_, mode)) {}

File::~File() { ::close(descriptor_); }

uint64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail("measure", path_);
  return status.st_size;
}

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("read", path_);
    if (count == 0) throw Error(fmt::format("{} is cut short at byte {}", path_.string(), offset));
    offset += count;
    out = out.subspan(count);
  }
}

void File::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", path_);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::resize(uint64_t size) {
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail("write", path_);
}

void File::sync() {
  if (TEMP_FAILURE_RETRY(::fsync(descriptor_)) != 0) fail("write", path_);
}

void File::start_sync(uint64_t offset, uint64_t bytes) {
  ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                    SYNC_FILE_RANGE_WRITE);
}

bool File::try_lock() {
  // Some cluster file systems have no locks. It is better to run without one than not at all.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::unlock() { ::flock(descriptor_, LOCK_UN); }

bool File::still_at_path() const {
  struct stat opened {};
  struct stat named {};
  return ::fstat(descriptor_, &opened) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

AtomicFile::AtomicFile(Path path)
    : path_(std::move(path)), partial_(partial_path(path_), File::Mode::kUpdate) {
  if (!partial_.try_lock() || !partial_.still_at_path()) {
    throw Error(fmt::format("another process is writing {}; wait for it, or write somewhere else",
                            path_.string()));
  }
  partial_.resize(0);
}

AtomicFile::~AtomicFile() {
  if (!committed_) ::unlink(partial_.path().c_str());
}

void AtomicFile::commit() {
  partial_.sync();
  commit_unsynced();
  sync_folder(path_.parent_path());
}

void AtomicFile::commit_unsynced() {
  if (::rename(partial_.path().c_str(), path_.c_str()) != 0) fail("write", path_);
  committed_ = true;
  partial_.unlock();
}

TemporaryFolder::TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  const Path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string pattern = parent / "limn-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("make a folder under TMPDIR,", parent);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const Path& path) {
  const File file(path, File::Mode::kRead);
  std::string contents;
  contents.reserve(file.size());
  std::array<char, 1 << 16> chunk;
  while (const ssize_t count = ::read(file.descriptor(), chunk.data(), chunk.size())) {
    if (count > 0) {
      contents.append(chunk.data(), count);
    } else {
      fail("read", path);
    }
  }
  return contents;
}

std::string read_start(const File& file, size_t count) {
  std::string start(std::min<uint64_t>(file.size(), count), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start;
}

void write_file_atomically(const Path& path, std::string_view contents) {
  AtomicFile output(path);
  output.file().write_at(0, std::as_bytes(std::span(contents)));
  output.commit();
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-+:,@=").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

void make_folder(const Path& folder) {
  if (folder.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("make the folder", folder, error.value());
}

}  // namespace limn
