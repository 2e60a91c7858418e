// Runs a frozen encoder over a data set once, to fill its FeatureCache.
#pragma once

#include <memory>

#include "limn/cluster/cluster.h"
#include "limn/data/feature_cache.h"
#include "limn/models/model.h"

namespace limn {

/// Throws if the model has nothing to cache.
const FeatureExtractor::Layout& require_features(const Model& model);
FeatureCache::Sizes feature_sizes(const Model& model);

/// Opens the cache for this model and data, and computes whatever it lacks. The ranks share that
/// work, and the leader writes. On a CPU, the encoder's memory is then freed.
std::unique_ptr<FeatureCache> fill_feature_cache(const Path& path, Model& model,
                                                 const Dataset& dataset, int64_t batch_size,
                                                 Progress& progress, const Cluster& cluster);

/// The train images' rows of the cache, in the device's precision. The buffer is empty unless the
/// device is a GPU and they fit `spare_bytes`.
Buffer keep_on_device(const FeatureCache& cache, const Dataset& dataset, nn::Device& device,
                      size_t spare_bytes);

}  // namespace limn
