#pragma once

#include <cstdint>
#include <mutex>
#include <vector>
#include "limn/data/examples.h"

namespace limn {

/// The training images as one endless sequence, in a new order each epoch. Everything about the
/// image at a position (which it is, its augmentation, its captions) follows from the seed and the
/// position, so one number is all that a checkpoint needs to continue it.
class TrainingStream {
 public:
  struct Options {
    uint64_t seed = 0;
    int64_t captions_per_image = 0;
    bool flips = false;            ///< Whether to find out which images may be flipped.
    bool repeats_captions = true;  ///< For an image that has too few.
    const Tokenizer* tokenizer = nullptr;
  };

  TrainingStream(const Dataset& dataset, const Options& options);

  /// A batch may span the end of an epoch. Any thread may call it.
  std::vector<Example> read(int64_t position, int64_t count, const ImageSource& source = {});

 private:
  std::vector<int64_t> images_at(int64_t position, int64_t count);
  std::vector<Target> draw_captions(int64_t image, int64_t position) const;

  const Dataset& dataset_;
  Options options_;
  std::vector<bool> may_flip_;  ///< By image, if flips are wanted.
  std::mutex order_mutex_;
  int64_t epoch_ = -1;
  std::vector<int64_t> order_;
};

}  // namespace limn
