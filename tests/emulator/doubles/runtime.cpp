// The CUDA runtime's devices, memory and copies. The real runtime is not linked, so a call
// that has no double fails the build.
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <cstring>
#include <thread>

#include "emulator/doubles/calls.h"
#include "emulator/doubles/memory.h"
#include "emulator/doubles/streams.h"

namespace limn::emulator {
namespace {

int device_count() { return static_cast<int>(setting("LIMN_EMULATED_DEVICES", 1)); }
int driver_version() { return static_cast<int>(setting("LIMN_EMULATED_DRIVER", CUDART_VERSION)); }

void require_device(int device) {
  require(device >= 0 && device < device_count(), cudaErrorInvalidDevice, "no such device");
}

/// Freeing waits for the whole device, so queued work never loses its memory. A graph can.
void release(void* memory, bool (*release_kind)(void*)) {
  if (memory == nullptr) return;
  require_no_capture("freeing memory");
  finish_all_streams();
  require(release_kind(memory), cudaErrorInvalidValue, "what was freed is not an allocation");
}

void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const bool uploads = kind == cudaMemcpyHostToDevice;
  const bool downloads = kind == cudaMemcpyDeviceToHost;
  require(is_device(to, bytes) != downloads && is_device(from, bytes) != uploads,
          cudaErrorInvalidValue, "a copy overruns its allocation, or has the wrong direction");
  const bool pageable =
      (uploads && !is_pinned(from, bytes)) || (downloads && !is_pinned(to, bytes));
  if (uploads) device().counters.uploaded_bytes += static_cast<int64_t>(bytes);
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  // CUDA may wait for such a copy, so this does, and a capture cannot hold one.
  if (pageable) finish(stream);
}

}  // namespace
}  // namespace limn::emulator

using namespace limn::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorName(cudaError_t status) {
  switch (status) {
#define LIMN_NAME(name) \
  case name:            \
    return #name
    LIMN_NAME(cudaSuccess);
    LIMN_NAME(cudaErrorInvalidValue);
    LIMN_NAME(cudaErrorMemoryAllocation);
    LIMN_NAME(cudaErrorInitializationError);
    LIMN_NAME(cudaErrorInvalidConfiguration);
    LIMN_NAME(cudaErrorInsufficientDriver);
    LIMN_NAME(cudaErrorDevicesUnavailable);
    LIMN_NAME(cudaErrorNoDevice);
    LIMN_NAME(cudaErrorInvalidDevice);
    LIMN_NAME(cudaErrorNoKernelImageForDevice);
    LIMN_NAME(cudaErrorECCUncorrectable);
    LIMN_NAME(cudaErrorInvalidResourceHandle);
    LIMN_NAME(cudaErrorIllegalState);
    LIMN_NAME(cudaErrorIllegalAddress);
    LIMN_NAME(cudaErrorMisalignedAddress);
    LIMN_NAME(cudaErrorLaunchFailure);
    LIMN_NAME(cudaErrorNotSupported);
    LIMN_NAME(cudaErrorSystemDriverMismatch);
    LIMN_NAME(cudaErrorStreamCaptureUnsupported);
    LIMN_NAME(cudaErrorStreamCaptureInvalidated);
    LIMN_NAME(cudaErrorStreamCaptureUnmatched);
    LIMN_NAME(cudaErrorStreamCaptureUnjoined);
    LIMN_NAME(cudaErrorStreamCaptureIsolation);
    LIMN_NAME(cudaErrorCapturedEvent);
    LIMN_NAME(cudaErrorUnknown);
#undef LIMN_NAME
    default:
      return "a status that the emulator cannot name";
  }
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver_version();
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = static_cast<int>(library_version("cudart", CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (driver_version() / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  if (device_count() == 0) return cudaErrorNoDevice;
  return call(__func__, cudaErrorInitializationError, [&] { *count = device_count(); });
}

cudaError_t cudaSetDevice(int device) {
  if (setting("LIMN_EMULATED_TROUBLE") == "hang")
    std::this_thread::sleep_for(std::chrono::hours(1));
  if (setting("LIMN_EMULATED_TROUBLE") == "crash") std::abort();
  return call(__func__, cudaErrorDevicesUnavailable, [&] { require_device(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return call(__func__, cudaErrorInitializationError, [&] {
    require_device(device);
    *properties = {};
    fmt::format_to(static_cast<char*>(properties->name), "emulated GPU");
    properties->major = compute_capability() / 10;
    properties->minor = compute_capability() % 10;
    properties->totalGlobalMem = total_device_bytes();
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, cudaErrorUnknown, [&] {
    *free = free_device_bytes();
    *total = total_device_bytes();
  });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return call(__func__, cudaErrorMemoryAllocation, [&] {
    require_no_capture("allocating memory");
    ++device().counters.allocations;
    *memory = bytes > 0 ? allocate_device(bytes) : nullptr;
    // Running out breaks no rule, so there is no complaint.
    if (bytes > 0 && *memory == nullptr) throw Refusal<cudaError_t>{cudaErrorMemoryAllocation};
  });
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return call(__func__, cudaErrorMemoryAllocation, [&] {
    require_no_capture("pinning memory");
    ++device().counters.allocations;
    *memory = bytes > 0 ? allocate_pinned(bytes) : nullptr;
  });
}

cudaError_t cudaFree(void* memory) {
  return call(__func__, cudaErrorUnknown, [&] { release(memory, release_device); });
}

cudaError_t cudaFreeHost(void* memory) {
  return call(__func__, cudaErrorUnknown, [&] { release(memory, release_pinned); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__, cudaErrorLaunchFailure, [&] {
    if (bytes > 0) copy(to, from, bytes, kind, stream);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
