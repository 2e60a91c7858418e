#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace limn::cuda {

/// All that the kernels need from their caller: a stream, scratch memory and a way to report a
/// failed launch. The back end implements it, so this folder includes nothing of the back end.
class LaunchContext {
 public:
  virtual ~LaunchContext() = default;

  virtual cudaStream_t cuda_stream() const = 0;
  /// Throws unless `status` is cudaSuccess.
  virtual void check_launch(cudaError_t status) const = 0;

  /// Returns device memory that is aligned to 256 bytes. Every op shares it, so the caller may use
  /// it only until the next call.
  template <class T = std::byte>
  T* scratch(size_t count) {
    return static_cast<T*>(reserve_scratch(count * sizeof(T)));
  }

 private:
  virtual void* reserve_scratch(size_t bytes) = 0;
};

}  // namespace limn::cuda
