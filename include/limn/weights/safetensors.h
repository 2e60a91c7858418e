// The safetensors format: an 8-byte length, a JSON header, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "limn/weights/tensor_file.h"

namespace limn {

using SafetensorsMetadata = std::map<std::string, std::string>;

/// Lists the file's floating-point tensors of up to four dimensions. limn has no use for others.
class SafetensorsReader : public TensorFile {
 public:
  /// Checks that every tensor lies inside the file.
  explicit SafetensorsReader(const Path& path);

  const TensorFile& tensors() const { return *this; }
  const SafetensorsMetadata& metadata() const { return metadata_; }

 private:
  void parse_header(const std::string& header, uint64_t data_start);

  SafetensorsMetadata metadata_;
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
