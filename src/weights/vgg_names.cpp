#include "limn/weights/vgg_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace limn {

std::vector<VggConvolution> convolutions_of(const VggVariant& variant) {
  std::vector<VggConvolution> places;
  // torchvision numbers the ReLUs and the poolings too.
  int index = 0;
  for (int stage = 0; stage < kVggStages; ++stage, ++index) {
    const int depth = variant.stage_depths[stage];
    for (int i = 0; i < depth; ++i, index += 2) {
      places.push_back({fmt::format("features.{}.", index), stage, i + 1 == depth});
    }
  }
  return places;
}

std::vector<std::string> vgg_layer_prefixes(size_t layers) {
  for (const VggVariant& variant : kVggVariants) {
    std::vector<std::string> prefixes;
    for (const VggConvolution& place : convolutions_of(variant)) prefixes.push_back(place.prefix);
    prefixes.insert(prefixes.end(), {kVggFc6, kVggFc7});
    if (prefixes.size() == layers) return prefixes;
  }
  return {};
}

int vgg_crop_size(int64_t channels, int64_t fc6_inputs) {
  const int64_t positions = fc6_inputs / std::max<int64_t>(channels, 1);
  return kVggStride * static_cast<int>(std::llround(std::sqrt(positions)));
}

}  // namespace limn
