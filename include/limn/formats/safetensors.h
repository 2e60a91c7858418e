// The safetensors format: an 8-byte length, a JSON header, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "limn/core/file.h"
#include "limn/core/stored_floats.h"
#include "limn/core/tensor.h"

namespace limn {

using SafetensorsMetadata = std::map<std::string, std::string>;

class SafetensorsReader {
 public:
  /// Checks that every tensor lies inside the file.
  explicit SafetensorsReader(const Path& path);

  const Path& path() const { return file_->path(); }
  const SafetensorsMetadata& metadata() const { return metadata_; }
  /// The floating-point tensors of up to four dimensions, which are all that limn has a use for.
  const std::map<std::string, Shape>& shapes() const { return shapes_; }

  /// A tensor's elements from `first` on. F16, BF16 and F64 are converted.
  void read(const std::string& name, int64_t first, std::span<float> values) const;
  /// A tensor that is to stay in the file. Null unless it is F32.
  std::unique_ptr<StoredFloats> leave(const std::string& name) const;

 private:
  struct Location {
    std::string type;
    uint64_t offset;
  };

  void parse_header(const std::string& header, uint64_t data_start);

  std::shared_ptr<const File> file_;
  SafetensorsMetadata metadata_;
  std::map<std::string, Shape> shapes_;
  std::map<std::string, Location> locations_;
};

/// Writes fp32 tensors, in the order of their names, to a file that appears only on `commit`.
class SafetensorsWriter {
 public:
  /// `metadata` only reserves room: `commit` takes the real values, which must be as long.
  SafetensorsWriter(const Path& path, std::map<std::string, Shape> shapes,
                    const SafetensorsMetadata& metadata);

  void append(std::span<const float> values);
  void commit(const SafetensorsMetadata& metadata);

 private:
  std::string header(const SafetensorsMetadata& metadata) const;

  AtomicFile output_;
  std::map<std::string, Shape> shapes_;
  uint64_t header_size_;
  uint64_t written_ = 0;
};

}  // namespace limn
