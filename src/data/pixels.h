// The pictures of a prepared data set: /images and /image_fingerprints.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "limn/data/hdf5.h"
#include "limn/image/image_fingerprint.h"

namespace limn {

constexpr const char* kFingerprintsArray = "/image_fingerprints";

class Pixels {
 public:
  /// Throws unless it has as many images as `json_file` has `listed`.
  Pixels(const Path& h5_file, const Path& json_file, int64_t listed);

  const Hdf5Array& array() const { return array_; }
  int64_t count() const { return array_.shape().front(); }
  int size() const { return static_cast<int>(array_.shape().back()); }
  int64_t bytes_each() const { return int64_t{3} * size() * size(); }

  /// Throws FileChanged rather than give other pixels than the file had when it was opened.
  void read(int64_t image, std::span<uint8_t> planes) const;
  bool has_fingerprints() const { return !fingerprints_.empty(); }
  ImageFingerprint fingerprint(int64_t image) const;

 private:
  void read_fingerprints();

  Path file_;
  Hdf5Array array_;
  std::vector<ImageFingerprint> fingerprints_;
  /// Each image's hash if it is known, and else 0.
  mutable std::vector<std::atomic<uint64_t>> hashes_;
};

void write_fingerprints(Hdf5Writer& writer, std::span<const ImageFingerprint> fingerprints);

}  // namespace limn
