// Files that close themselves and whose failures name the path and the system's reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace limn {

using Path = std::filesystem::path;

class File {
 public:
  enum class Mode : uint8_t {
    kRead,
    kUpdate,   ///< Read and write; created if missing.
    kReplace,  ///< As kUpdate, but emptied first.
    kAppend,   ///< As kUpdate, but every write goes to the end, whoever else is writing.
  };

  File(Path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const;

  /// Both calls transfer every byte or throw. Several threads may call them at once.
  void read_at(uint64_t offset, std::span<std::byte> out) const;
  void write_at(uint64_t offset, std::span<const std::byte> bytes);
  void resize(uint64_t size);
  void sync();
  /// Starts writing a range back to the disk, so that a later `sync` has little to wait for.
  void start_sync(uint64_t offset, uint64_t bytes);
  /// Locks the file until this object or the process ends. Returns false if it is already locked.
  bool try_lock();
  void unlock();
  /// Returns false once the path has been removed or names another file. A lock on such a file no
  /// longer excludes anybody who opens the path.
  bool still_at_path() const;

 private:
  Path path_;
  int descriptor_;
};

/// Builds a file as `<path>.partial` and renames it on `commit`, so that a crash or a full disk
/// never harms the previous version. Without a commit the partial file is removed.
class AtomicFile {
 public:
  /// Throws if another writer is building the same file, since the two would mix their bytes.
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// The partial file. A library that wants a name may write to its `path()`.
  File& file() { return partial_; }
  void commit();
  /// Commits without fsync. The result survives a killed process, but perhaps not a power cut.
  void commit_unsynced();

 private:
  Path path_;
  File partial_;
  bool committed_ = false;
};

/// A new folder under $TMPDIR, which is removed with everything in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// Reads until end of file without asking for the size, so that pipes work too.
std::string read_file(const Path& path);
/// Reads up to `count` bytes from the start, to identify a format. Returns nothing for a pipe.
std::string read_start(const File& file, size_t count);
void write_file_atomically(const Path& path, std::string_view contents);
/// Quotes a path or other word for a shell, so that a user can paste a suggested command.
std::string shell_quoted(const std::string& word);
/// Makes a folder and its parents. An empty path is the current folder.
void make_folder(const Path& folder);

}  // namespace limn
