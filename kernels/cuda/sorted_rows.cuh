// Sums by index need no atomics once the rows are sorted: the thread that computes a sum finds its
// rows by binary search.
#pragma once

#include "cuda/launch.cuh"

namespace limn::cuda {

struct IndexedRow {
  int32_t index;
  int32_t row;
};

/// Rows, stably sorted by their indices.
struct SortedRows {
  const IndexedRow* entries;
  int count;

  /// The first position, from `low` on, whose index is `index` or more.
  __device__ int lower_bound(int low, int64_t index) const {
    for (int high = count; low < high;) {
      const int middle = low + (high - low) / 2;
      if (entries[middle].index < index) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

/// The result lies in the context's scratch memory.
SortedRows sort_rows(LaunchContext& context, const Tensor& indices);

}  // namespace limn::cuda
