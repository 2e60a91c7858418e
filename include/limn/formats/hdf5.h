// Integer arrays in HDF5 files. The library finds and describes them; where it can be done, the
// bytes move by plain reads and writes, which are faster and need no lock.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn {

/// One data set, open for reading. Rows are entries of its first dimension, counted from 0.
/// Any thread may read, and the file is not locked.
class Hdf5Array {
 public:
  /// Throws unless `file` has an array of integers called `name`, such as "/labels".
  Hdf5Array(const Path& file, const std::string& name);
  ~Hdf5Array();

  static bool exists(const Path& file, const std::string& name);

  /// "/labels in data.h5", for messages.
  const std::string& description() const;
  /// At least one dimension.
  const std::vector<int64_t>& shape() const;
  /// "(8, 3, 256, 256)", for messages.
  std::string shape_text() const;
  /// How many rows are unpacked to read one. More than 1 only if it is compressed.
  int64_t rows_packed_together() const;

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
