// Reductions in a fixed order. Every thread of the warp or block calls them and gets the result.
#pragma once

#include <cfloat>
#include <cmath>

#include "cuda/launch.cuh"

namespace limn::cuda {

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

/// Gives each row of a matrix to one warp, whose lanes each take every 32nd pack.
struct WarpRow {
  int64_t index = thread_in_grid() / kWarpSize;
  int lane = threadIdx.x % kWarpSize;

  static int64_t blocks_for(int64_t rows) { return ceil_div(rows * kWarpSize, kBlockSize); }

  /// Calls `visit(first_column)`. `columns` is a multiple of N.
  template <int N, class Visit>
  __device__ void for_my_packs(int64_t columns, const Visit& visit) const {
    for (int64_t c = int64_t{lane} * N; c < columns; c += int64_t{kWarpSize} * N) visit(c);
  }
};

/// The softmax of a line in memory, in place, by one warp. A line of minus infinities gives zeros.
__device__ inline void warp_softmax(float* line, int64_t count) {
  const WarpRow warp;
  float largest = -FLT_MAX;
  warp.for_my_packs<1>(count, [&](int64_t i) { largest = fmaxf(largest, line[i]); });
  largest = warp_reduce(largest, Larger());
  float sum = 0;
  warp.for_my_packs<1>(count, [&](int64_t i) { sum += line[i] = expf(line[i] - largest); });
  sum = warp_reduce(sum, Plus());
  if (sum != 0) warp.for_my_packs<1>(count, [&](int64_t i) { line[i] /= sum; });
}

/// Reduces over a one-dimensional block of whole warps, up to kBlockSize threads. It is static
/// because AddressSanitizer only guards arrays with internal linkage.
template <class T, class Combine>
static __device__ T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[kBlockSize / kWarpSize];
  value = warp_reduce(value, combine);
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    value = combine(value, of_warp[warp]);
  }
  __syncthreads();  // The next call writes to the same array.
  return value;
}

}  // namespace limn::cuda
