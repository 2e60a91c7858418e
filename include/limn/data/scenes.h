// The sample data set: pictures of one or two shapes, simple enough to learn in a minute or two.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"
#include "limn/image/image.h"

namespace limn {

struct Scene {
  Image image;
  /// Five phrasings. Each names every shape, with its colour directly before it.
  std::vector<std::string> captions;
};

/// The same seed and index give the same scene at any size.
Scene draw_scene(uint64_t seed, int64_t index, int image_size);

struct SampleSet {
  Path folder;
  int64_t image_count = 3000;
  int64_t image_size = 64;
  int64_t seed = 123;

  Path images_folder() const { return folder / "images"; }
  Path captions_file() const { return folder / "captions.json"; }
};

/// Writes the pictures as PNG files and, last, their captions in COCO's layout. It replaces an
/// earlier sample set but no other file. Returns the number of captions.
int64_t write_sample_set(const SampleSet& set, Progress& progress);

}  // namespace limn
