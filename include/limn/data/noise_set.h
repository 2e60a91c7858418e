#pragma once

#include <cstdint>

#include "limn/core/file.h"

namespace limn {

/// A prepared data set for benchmarks. It has random pixels, and five captions an image whose
/// lengths and word frequencies are like COCO's. Every image is in the train split.
struct NoiseSet {
  int64_t image_count = 1024;
  int64_t image_size = 256;
  int64_t vocabulary_size = 9567;
};

void write_noise_set(const NoiseSet& set, const Path& h5_file, const Path& json_file);

}  // namespace limn
