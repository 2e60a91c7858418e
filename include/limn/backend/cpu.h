#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "limn/backend/backend.h"

namespace limn {

/// How the CPU chooses a convolution algorithm. The last two let tests compare the algorithms.
enum class CpuConvolutions : uint8_t { kFastest, kAlwaysDirect, kWinogradWherePossible };

/// If `threads` is 0, the count is $OMP_NUM_THREADS, or else the cores that the affinity mask and
/// the container allow.
std::unique_ptr<Backend> open_cpu_backend(int threads = 0,
                                          CpuConvolutions method = CpuConvolutions::kFastest);

/// The kernel that runs a convolution op here: "winograd", or oneDNN's name for its own, such as
/// "jit:avx2". Only the op's shapes are read.
std::string cpu_convolution_kernel(const ops::Op& convolution);

}  // namespace limn
