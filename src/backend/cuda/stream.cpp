#include "backend/cuda/stream.h"

#include <algorithm>

#include "backend/cuda/status.h"
#include "limn/core/memory.h"

namespace limn::cuda {

DeviceMemory allocate_device_memory(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status != cudaSuccess) check(status, "allocating " + describe_bytes(bytes));
  return DeviceMemory(memory);
}

PinnedMemory allocate_pinned_memory(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocHost(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    fail("cudaMallocHost", cudaGetErrorName(status),
         "the host cannot pin memory; check its free memory and this process's limits");
  }
  check(status, "cudaMallocHost");
  return PinnedMemory(memory);
}

StreamHandle make_stream(StreamPriority priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, static_cast<int>(priority)),
        "cudaStreamCreateWithPriority");
  return StreamHandle(stream);
}

Event::Event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) {
  check(cudaEventRecord(get(), stream), "cudaEventRecord");
}

void Event::wait(const char* what) const { check(cudaEventSynchronize(get()), what); }

Stream::Stream() { reserve_scratch(kLeastScratchBytes); }

void Stream::wait() const { check(cudaStreamSynchronize(get()), "waiting for the GPU"); }

void Stream::check_launch(cudaError_t status) const { check(status, "launching a kernel"); }

size_t Stream::growth_for(size_t bytes) const {
  // Doubling keeps the outgrown blocks smaller in all than the current one.
  return bytes <= scratch_bytes_ ? 0 : std::max(bytes, 2 * scratch_bytes_);
}

void* Stream::reserve_scratch(size_t bytes) {
  if (const size_t grown = growth_for(bytes)) {
    scratch_blocks_.push_back(allocate_device_memory(grown));
    scratch_bytes_ = grown;
  }
  return scratch_blocks_.back().get();
}

}  // namespace limn::cuda
