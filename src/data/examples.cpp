#include "limn/data/examples.h"

#include <functional>

namespace limn {

std::vector<Example> examples_of(const Dataset& dataset, std::span<const int64_t> images,
                                 const ImageSource& source) {
  std::vector<Example> examples;
  for (const int64_t image : images) {
    Example& example =
        examples.emplace_back(Example{.image_size = dataset.image_size(), .index = image});
    if (const auto prompts = dataset.read_prompts(image); !prompts.empty())
      example.prompt = prompts[0];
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

std::vector<Target> targets_of(const Dataset& dataset, int64_t image, const Tokenizer* tokenizer) {
  std::vector<Target> targets;
  if (tokenizer == nullptr || !tokenizer->is_subword()) {
    for (int64_t i = 0; i < dataset.caption_count(image); ++i) {
      const Caption caption = dataset.caption(image, i);
      targets.push_back({{caption.begin(), caption.end()}});
    }
    return targets;
  }
  const std::vector<std::string> captions = dataset.read_raw_captions({&image, 1})[0];
  std::vector<std::string> prompts = dataset.read_prompts(image);
  prompts.resize(captions.size());
  for (size_t i = 0; i < captions.size(); ++i)
    targets.push_back({.tokens = tokenizer->encode(captions[i]), .prompt = prompts[i]});
  return targets;
}

}  // namespace limn
