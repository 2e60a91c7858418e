#pragma once

#include "limn/backend/backend.h"
#include "limn/backend/gpu.h"

namespace limn::cuda {

/// Sets `options.device` to this rank's GPU. Throws an Error that says what to do if the driver or
/// a library is too old, or there is no such device. It creates no CUDA context.
DeviceInfo choose_device(GpuOptions& options, GpuFacts& facts);

}  // namespace limn::cuda
