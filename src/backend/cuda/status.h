#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace limn::cuda {

/// Likely causes that the three libraries have in common.
extern const std::string_view kMemoryCause;
extern const std::string_view kFaultCause;
extern const std::string_view kBugCause;

/// Throws the Error "<action> gave <status>: <cause>".
[[noreturn]] void fail(std::string_view action, std::string_view status, std::string_view cause);

/// `action` is a function's name or a phrase such as "launching a kernel".
void check(cudaError_t status, std::string_view action);

}  // namespace limn::cuda
