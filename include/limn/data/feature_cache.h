#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"
#include "limn/data/dataset.h"

namespace limn {

/// A file of encoder outputs for a data set's train and val images. Every row has a checksum, so an
/// interrupted or damaged file is mended by computing the rows that fail.
///
/// Runs may share a file. Each holds a lock from opening it until `finish`, and a cache that must
/// be rebuilt is replaced, never overwritten, so that a run already reading it is not disturbed.
class FeatureCache {
 public:
  /// Hashes of what the features depend on, besides the pixels.
  struct Origin {
    uint64_t weights = 0;
    uint64_t preprocessing = 0;
  };

  /// An image's features are a vector, which is stored exactly, and then a grid, in 16 bits.
  struct Sizes {
    int32_t vector = 0;
    int32_t grid = 0;

    int64_t row_bytes() const { return int64_t{4} * vector + int64_t{2} * grid; }
  };

  /// Opens `path`, starting it afresh if it is missing or was made from anything else; but a whole
  /// file with grids serves for its vectors. Refuses to replace a file that is not a feature cache.
  FeatureCache(const Path& path, const Dataset& dataset, Sizes sizes, const Origin& origin,
               Progress& progress);

  /// For reading one that another process has filled, and still has locked.
  FeatureCache(const Path& path, const Dataset& dataset, Sizes sizes, const Origin& origin);

  /// Whether an existing file is empty or a feature cache.
  static bool may_replace(const Path& path);

  /// The images that belong in the cache, in the file's order: train, then val.
  const std::vector<int64_t>& images() const { return images_; }
  int64_t row_of(int64_t image) const;
  int64_t feature_size() const { return int64_t{wanted_.vector} + wanted_.grid; }

  bool has(int64_t image) const;
  void write(int64_t image, std::span<const float> features);
  /// Lets other machines see what has been written.
  void flush() { file_->sync(); }
  /// Call when all rows are there.
  void finish();

  /// Any thread may call it.
  void read(int64_t image, std::span<float> features) const;

 private:
  struct Header {
    char magic[16] = "limn features 1";
    Sizes sizes;
    Origin origin;
    uint64_t pixels = 0;
    /// Of the HDF5 file's identity, size and time. While it holds, the pixels are not hashed again.
    uint64_t file_stamp = 0;
  };

  FeatureCache(const Dataset& dataset, Sizes sizes, const Origin& origin);
  void open_locked(const Path& path);
  std::optional<Header> read_header() const;
  std::string difference_from(const Header& stored) const;
  uint64_t offset_of(int64_t image) const;
  void adopt_grids(const Header& stored);
  std::optional<std::vector<std::byte>> read_row(int64_t image) const;

  std::vector<int64_t> images_;
  std::vector<int64_t> row_of_image_;
  Sizes wanted_;
  Header header_;
  std::unique_ptr<File> file_;
};

}  // namespace limn
