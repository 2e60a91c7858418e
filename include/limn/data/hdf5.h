// Integer arrays in HDF5 files. The library finds and describes them; where it can be done, the
// bytes move by plain reads and writes, which are faster and need no lock.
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
  /// At least one dimension.
  const std::vector<int64_t>& shape() const;
  /// "(8, 3, 256, 256)", for messages.
  std::string shape_text() const;
  /// How many rows are unpacked to read one. More than 1 only if it is compressed.
  int64_t rows_packed_together() const;
  /// False for a virtual data set, external storage or an external link.
  bool is_self_contained() const;
  /// Where its elements start, if they are one plain run of the file.
  std::optional<uint64_t> offset() const;
  /// Watches the file, and any others that hold the elements.
  const FileWatch& watch() const;

  /// From any integer type. A value too large for the result becomes the largest that fits.
  std::vector<int64_t> read_rows(int64_t first, int64_t count) const;
  /// From any integer type. Throws at a value outside 0 to 255.
  void read_row(int64_t row, std::span<uint8_t> bytes) const;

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
  /// Makes an array of all that was appended. It comes before any `add`.
  void end_stream(const std::string& name, const std::vector<int64_t>& shape);
  void add(const std::string& name, const std::vector<int64_t>& shape,
           std::span<const uint32_t> values);
  /// The file is not valid before this.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace limn
