// From a batch of images to their captions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "limn/data/batch.h"
#include "limn/decoding/attention_maps.h"
#include "limn/decoding/search.h"
#include "limn/train/model.h"

namespace limn {

/// One model, or several that caption together. They share a device, a vocabulary and a size of
/// images.
using Ensemble = std::span<const Model>;

struct DecodingOptions {
  SearchOptions search;  ///< Its `max_length` is replaced by the models'.
  uint64_t seed = 0;
  int64_t mapped_images = 0;  ///< How many, from the first, get attention maps.
};

/// Greedy, and otherwise as `settings` say.
SearchOptions search_options(const DecodingSettings& settings, const Vocabulary& vocabulary);

/// Throws unless `other`, from the file `name`, can caption together with `first`.
void require_same_language(const Model& first, const Model& other, const std::string& name);

struct Captioned {
  std::string caption;
  std::vector<Hypothesis> hypotheses;  ///< The first is the caption.
  AttentionMaps attention;             ///< Of the first model that has attention.
};

/// A batch as each model's decoder reads it: from its own evaluation crop, without dropout.
std::vector<SearchMember> encode_images(Ensemble models, ImageBatch images);

/// `first_image` counts the images before this batch. Sampling draws by that count, so that its
/// captions do not depend on the batch size.
std::vector<Captioned> decode(Ensemble models, std::span<const SearchMember> encoded,
                              const DecodingOptions& options, int64_t first_image);

}  // namespace limn
