// A data set's images as examples, which refer to the data set and read nothing until asked.
#pragma once

#include <span>
#include <vector>

#include "limn/core/example.h"
#include "limn/data/dataset.h"
#include "limn/data/feature_cache.h"

namespace limn {

/// Where an image comes from. By default it is the data set's pixels.
struct ImageSource {
  const FeatureCache* cache = nullptr;
  Tensor table;  ///< The cache's train rows, if the device holds them.
};

/// The examples have no targets.
std::vector<Example> examples_of(const Dataset& dataset, std::span<const int64_t> images,
                                 const ImageSource& source = {});

/// All of an image's captions. A subword tokenizer encodes them as they were written. With any
/// other, or with none, they are the data's labels.
std::vector<Target> targets_of(const Dataset& dataset, int64_t image, const Tokenizer* tokenizer);

}  // namespace limn
