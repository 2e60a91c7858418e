#pragma once

#include <memory>

#include "limn/cluster/cluster.h"
#include "limn/data/feature_cache.h"
#include "limn/train/model.h"

namespace limn {

FeatureCache::Sizes feature_sizes(const Captioner& captioner);
int64_t feature_batch_size(const TrainSettings& settings);

/// Opens the cache for this model and data, and computes whatever it lacks. The ranks share that
/// work, and the leader writes. The encoder is then set aside.
std::unique_ptr<FeatureCache> fill_feature_cache(const Path& path, const Model& model,
                                                 const Dataset& dataset,
                                                 const TrainSettings& settings, Progress& progress,
                                                 const Cluster& cluster);

/// The train images' rows of the cache, in the device's precision. Absent unless the device is a
/// GPU and they fit `spare_bytes`.
Buffer keep_on_device(const FeatureCache& cache, const Dataset& dataset, nn::Device& device,
                      size_t spare_bytes);

}  // namespace limn
