// Queued work runs as late as CUDA allows: only when the host waits for it. A missing wait, or a
// buffer reused too soon, then gives a wrong result every time.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string_view>

namespace limn::emulator {

using Work = std::function<void()>;

/// Queues the work, or records it if the stream is being captured.
void enqueue(cudaStream_t stream, Work work);
/// The same, counted as a kernel's launch.
void enqueue_kernel(cudaStream_t stream, Work work);
bool is_capturing(cudaStream_t stream);
/// As a card does by itself, so it counts as no wait.
void run_queued(cudaStream_t stream);
void finish(cudaStream_t stream);
void finish_all_streams();

/// For calls such as cudaMalloc: refuses, and spoils the capture, if one in progress bars them.
void require_no_capture(std::string_view action);

}  // namespace limn::emulator
