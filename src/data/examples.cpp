#include "limn/data/examples.h"

#include <functional>

namespace limn {

std::vector<Example> examples_of(const Dataset& dataset, std::span<const int64_t> images,
                                 const ImageSource& source) {
  std::vector<Example> examples;
  for (const int64_t image : images) {
    Example& example =
        examples.emplace_back(Example{.image_size = dataset.image_size(), .index = image});
    if (source.cache == nullptr) {
      example.read_pixels = std::bind_front(&Dataset::read_pixels, &dataset, image);
    } else if (source.table) {
      example.feature_table = source.table;
      example.feature_row = static_cast<int32_t>(source.cache->row_of(image));
    } else {
      example.read_features = std::bind_front(&FeatureCache::read, source.cache, image);
    }
  }
  return examples;
}

}  // namespace limn
