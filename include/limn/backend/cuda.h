// CUDA lives in a module that is opened at run time, so that limn starts on a machine without any
// NVIDIA library and can say which one is missing.
#pragma once

#include <filesystem>
#include <memory>

#include "limn/backend/backend.h"
#include "limn/backend/gpu.h"

namespace limn {

/// Returns $LIMN_CUDA_MODULE, or the module that was built or installed with this program.
/// Throws an Error that says how to get one if there is none.
std::filesystem::path find_cuda_module();

/// Throws an Error whose one line says why the GPU cannot be used, and what to do.
std::unique_ptr<Backend> open_cuda_backend(const std::filesystem::path& module,
                                           const GpuOptions& options = {},
                                           GpuFacts* facts = nullptr);

}  // namespace limn
