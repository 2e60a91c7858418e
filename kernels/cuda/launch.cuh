#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/launch_context.h"
#include "cuda/packs.cuh"

namespace limn::cuda {

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 256;

template <class... Parameters, class... Arguments>
void launch(LaunchContext& context, void (*kernel)(Parameters...), dim3 grid, dim3 block,
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = block;
  config.stream = context.cuda_stream();
  context.check_launch(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ inline int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

template <int N, class Body>
__global__ void each_pack(int64_t count, Body body) {
  const int64_t first = thread_in_grid() * N;
  if (first + N <= count) {
    body(Width<N>(), first);
  } else if constexpr (N > 1) {
#pragma unroll 1
    for (int64_t i = first; i < count; ++i) body(Width<1>(), i);
  }
}

/// Calls `body(width, first_element)` for each pack of `count` elements, on a thread of its own.
template <int N, class Body>
void for_each(LaunchContext& context, Width<N> /*width*/, int64_t count, const Body& body) {
  launch(context, each_pack<N, Body>, ceil_div(count, int64_t{N} * kBlockSize), kBlockSize, count,
         body);
}

/// Like `for_each`, with packs as wide as `with_width` allows. `pointers` must list everything that
/// `body` loads packs from or stores them to.
template <class Body, class... T>
void for_each_pack(LaunchContext& context, int64_t count, int64_t row_length, const Body& body,
                   const T*... pointers) {
  with_width(
      row_length, [&](auto width) { for_each(context, width, count, body); }, pointers...);
}

}  // namespace limn::cuda
