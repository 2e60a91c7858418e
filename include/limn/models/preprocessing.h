// From square images to an encoder's input: the host chooses crops, and the device cuts them out.
#pragma once

#include <array>
#include <span>
#include <string>

#include "limn/models/model.h"

namespace limn {

/// The mean and the deviation are on the scale of 0 to 255.
struct Preprocessing {
  int64_t crop_size = 224;
  /// "center" is the exact centre. "neuraltalk2" repeats its off-by-one, up and to the left.
  std::string crop_corner = "neuraltalk2";
  std::array<double, 3> mean{123.675, 116.28, 103.53};  ///< ImageNet's
  std::array<double, 3> deviation{58.395, 57.12, 57.375};

  /// The top and the left of the crop that is used without augmentation.
  int evaluation_corner(int image_size) const;
};

/// Collates the examples' pixels with their crops, or else their cached features, which have
/// `feature_size` values each. The array "batch_indices" has each example's `batch_index`.
Batch collate_images(std::span<const Example> examples, const Preprocessing& preprocessing,
                     const Augmentation& augmentation, int64_t feature_size);

/// From a batch of pixels: normalised crops, as [images, crop, crop, the device's channels].
nn::Value prepare_images(nn::Device& device, const DeviceBatch& batch,
                         const Preprocessing& preprocessing);
/// From a batch of cached features: [images, feature size].
nn::Value cached_features(nn::Tape& tape, const DeviceBatch& batch);

}  // namespace limn
