// Keeps the images that a model has learnt from out of its scores.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "limn/data/training_images.h"

namespace limn {

class Checkpoint;

/// Reads which images a saved model was trained on. If the checkpoint has no fingerprints and the
/// model's data set is still where it was, they are taken from that.
TrainingImages recall_training_images(const Checkpoint& checkpoint);

struct HeldOut {
  std::vector<int64_t> images;
  int64_t left_out = 0;  ///< How many were passed over on the way to those.
  std::string example;   ///< The name of the first that was.
};

/// The first `limit` images of a split that are not among `trained_on`; all such for -1.
HeldOut select_held_out(const TrainingImages& trained_on, const Dataset& dataset, Split split,
                        int64_t limit);

/// Logs how many images are left out, if any are.
void log_left_out(int64_t left_out, int64_t kept, const std::string& example);

/// The images that a run validates on.
std::vector<int64_t> select_validation_images(const TrainingImages& trained_on,
                                              const Dataset& dataset, int64_t limit);

}  // namespace limn
