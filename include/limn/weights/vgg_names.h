// torchvision's names for VGG's layers. limn uses them too, and its importers translate to them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace limn {

constexpr int kVggStages = 5;
/// Each stage ends in a max-pool that halves the map.
constexpr int kVggStride = 1 << kVggStages;

struct VggVariant {
  std::string_view name;
  std::array<int, kVggStages> stage_depths;
};
inline constexpr std::array kVggVariants{VggVariant{"vgg16", {2, 2, 3, 3, 3}},
                                         VggVariant{"vgg19", {2, 2, 4, 4, 4}}};

inline const std::string kVggFc6 = "classifier.0.";
inline const std::string kVggFc7 = "classifier.3.";

struct VggConvolution {
  std::string prefix;
  int stage;
  bool ends_stage;
};
std::vector<VggConvolution> convolutions_of(const VggVariant& variant);

/// The prefixes of the VGG that has this many layers of weights through fc7, in order. Empty if
/// there is no such VGG.
std::vector<std::string> vgg_layer_prefixes(size_t layers);

/// The smallest crop that fits an fc6 with `fc6_inputs`, after a last convolution of `channels`.
int vgg_crop_size(int64_t channels, int64_t fc6_inputs);

}  // namespace limn
