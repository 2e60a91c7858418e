// The only place that picks a back end.
#pragma once

#include <memory>

#include "limn/backend/gpu.h"
#include "limn/cluster/cluster.h"
#include "limn/nn/device.h"
#include "limn/train/settings.h"

namespace limn::cli {

std::unique_ptr<nn::Device> open_gpu(const DeviceSettings& settings, GpuFacts& facts,
                                     bool with_cudnn_profile = false, int local_rank = 0);
std::unique_ptr<nn::Device> open_cpu(const DeviceSettings& settings);

/// The one that `gpuid` asks for; without that, a GPU if one can be used. Either all ranks have a
/// GPU, or none has.
std::unique_ptr<nn::Device> open_device(DeviceSettings settings,
                                        const Cluster& cluster = Cluster::alone());

}  // namespace limn::cli
