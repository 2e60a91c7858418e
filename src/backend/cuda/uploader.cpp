#include "backend/cuda/uploader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cuda/status.h"
#include "limn/backend/backend.h"

namespace limn::cuda {
namespace {

constexpr size_t kLeastCapacity = size_t{8} << 20;

/// A buffer also needs room for the step's smaller uploads.
size_t capacity_for(size_t bytes) { return round_up(bytes + bytes / 2 + 1, kLeastCapacity); }

}  // namespace

Uploader::Uploader(Stream& stream) : stream_(stream) { reserve(0); }

// A copy may still be reading a buffer. A destructor cannot report a failure.
Uploader::~Uploader() { cudaStreamSynchronize(copies_.get()); }

void Uploader::upload(const std::byte* host, std::byte* device, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const size_t part = std::min(bytes - done, capacity_);
    if (used_ + part > capacity_) switch_buffers();
    std::byte* pinned = static_cast<std::byte*>(buffers_[0].pinned.get()) + used_;
    std::byte* landing = static_cast<std::byte*>(buffers_[0].landing.get()) + used_;
    std::memcpy(pinned, host + done, part);
    check(cudaMemcpyAsync(landing, pinned, part, cudaMemcpyHostToDevice, copies_.get()),
          "cudaMemcpyAsync");
    // A wait is for the event as it stands now, so one event serves every copy.
    arrived_.record(copies_.get());
    check(cudaStreamWaitEvent(stream_.get(), arrived_.get(), 0), "cudaStreamWaitEvent");
    check(cudaMemcpyAsync(device + done, landing, part, cudaMemcpyDeviceToDevice, stream_.get()),
          "cudaMemcpyAsync");
    used_ = round_up(used_ + part, Backend::kAlignment);
    done += part;
  }
}

void Uploader::reserve(size_t bytes) {
  if (growth_for(bytes) == 0) return;
  stream_.wait();
  for (Staging& buffer : buffers_) {
    buffer.landing.reset();
    buffer.landing = allocate_device_memory(capacity_for(bytes));
    buffer.pinned = allocate_pinned_memory(capacity_for(bytes));
  }
  capacity_ = capacity_for(bytes);
  used_ = 0;
}

size_t Uploader::growth_for(size_t bytes) const {
  return buffers_.size() * (std::max(capacity_for(bytes), capacity_) - capacity_);
}

void Uploader::switch_buffers() {
  buffers_[0].drained.record(stream_.get());
  buffers_[1].drained.wait("waiting for earlier uploads");
  std::swap(buffers_[0], buffers_[1]);
  used_ = 0;
}

}  // namespace limn::cuda
