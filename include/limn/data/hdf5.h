// Integer arrays in HDF5 files. The HDF5 library locates and describes them. Where the layout
// allows it, the bytes move by plain reads and writes, which are faster and need no lock.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file_watch.h"

namespace limn {

/// One data set, open for reading. Rows are entries of its first dimension, counted from 0.
/// Any thread may read, and the file is not locked.
class Hdf5Array {
 public:
  /// Throws unless `file` has an array of integers called `name`, such as "/labels", and all
  /// the other files that it keeps its elements in are there.
  Hdf5Array(const Path& file, const std::string& name);
  ~Hdf5Array();

  static bool exists(const Path& file, const std::string& name);
  /// How many arrays and groups are at the top of the file.
  static int64_t count(const Path& file);

  /// "/labels in data.h5", for messages.
  const std::string& description() const;
  /// The shape has at least one dimension.
  const std::vector<int64_t>& shape() const;
  /// "(8, 3, 256, 256)", for messages.
  std::string shape_text() const;
  /// How many rows must be decompressed to read one. It is 1 unless the array is compressed.
  int64_t rows_packed_together() const;
  /// False for a virtual data set, external storage or an external link.
  bool is_self_contained() const;
  /// The byte offset of the elements, if they are stored contiguously and uncompressed.
  std::optional<uint64_t> offset() const;
  /// Watches the file, and any others that hold the elements.
  const FileWatch& watch() const;

  /// Reads rows of any integer type. A value that is too large for the result saturates.
  std::vector<int64_t> read_rows(int64_t first, int64_t count) const;
  /// Reads one row of any integer type as bytes. Throws at a value outside 0 to 255.
  void read_row(int64_t row, std::span<uint8_t> bytes) const { read_bytes(row, 1, bytes); }
  /// The same for several rows.
  void read_bytes(int64_t row, int64_t count, std::span<uint8_t> bytes) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes a new file of contiguous arrays. The first is a stream of bytes, whose number of rows
/// need not be known until it ends.
class Hdf5Writer {
 public:
  /// Where the stream starts. The library's own records lie before it.
  static constexpr uint64_t kStreamOffset = 8192;

  explicit Hdf5Writer(File& file);
  ~Hdf5Writer();

  void append_to_stream(std::span<const uint8_t> bytes);
  /// Turns everything that was appended into an array. Call it before any `add`.
  void end_stream(const std::string& name, const std::vector<int64_t>& shape);
  void add(const std::string& name, const std::vector<int64_t>& shape,
           std::span<const uint32_t> values);
  /// Writes HDF5's metadata. The file is not valid until this has been called.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace limn
