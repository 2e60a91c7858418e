#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "limn/data/dataset.h"
#include "limn/data/feature_cache.h"

namespace limn {

/// What an encoder is given: pixels with their crops, or else features from the cache.
struct ImageBatch {
  int64_t count = 0;
  int size = 0;
  std::vector<uint8_t> pixels;   ///< [count, 3, size, size]
  std::vector<int32_t> corners;  ///< [count, 2]: each crop's top and left
  std::vector<float> features;   ///< [count, feature size]
  /// In place of `features`, where the device holds the cache: each image's row of it.
  std::vector<int32_t> cache_rows;

  /// Room for `count` pictures.
  static ImageBatch of_pixels(int64_t count, int size);
  void crop_all_at(int corner) { std::ranges::fill(corners, corner); }
  std::span<uint8_t> planes(int64_t image);
};

struct Batch {
  /// Of a caption that the model drew itself.
  struct Verdict {
    float advantage = 0;
    bool ended = true;
  };

  ImageBatch images;
  std::vector<std::vector<Caption>> captions;  ///< For each image.
  std::vector<int64_t> sources;                ///< The images' places in the data set.
  std::vector<Verdict> verdicts;  ///< For all the captions in turn, in a self-critical step.

  // These three place one rank's share in the whole batch.
  int64_t first_image = 0;
  int64_t tokens_elsewhere = 0;
  /// A rank with no share takes an image that counts for nothing, and so makes the same calls as
  /// the rest.
  bool stands_in = false;

  /// Each caption's words and its END.
  int64_t token_count() const;
};

/// Batch number `index` of a list. The last may be short.
template <class T>
std::span<const T> batch_of(std::span<const T> all, int64_t index, int64_t batch_size) {
  const std::span<const T> rest = all.subspan(index * batch_size);
  return rest.first(std::min(batch_size, std::ssize(rest)));
}

/// From `cache` if there is one, else as pixels.
ImageBatch read_images(const Dataset& dataset, std::span<const int64_t> images,
                       const FeatureCache* cache);

}  // namespace limn
