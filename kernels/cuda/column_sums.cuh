// Sums over a matrix's rows. They take two stages, as atomic additions would make runs differ. The
// split depends on the shape alone, not on the card.
#pragma once

#include <array>

#include "cuda/launch.cuh"

namespace limn::cuda {

/// Enough blocks to fill an H100 once.
constexpr int64_t kBlocksInFirstStage = 1024;
constexpr int64_t kLeastPacksPerThread = 8;

/// A block reads 128 contiguous bytes from each of 32 rows at a time.
constexpr int kSummedPacks = 8;
constexpr int kSummedRows = kBlockSize / kSummedPacks;

/// Where a sum for each column goes. A null one is dropped.
struct ColumnTotals {
  float* values;
  bool add;
};

/// Sums every gridDim.y-th tile of rows into row blockIdx.y of each output. `terms(row, column,
/// sums)` adds one pack of terms to each of the kSums sums, and may store other results too. It is
/// static because AddressSanitizer only guards arrays with internal linkage.
template <int N, int kSums, class Terms>
static __global__ void sum_tiles(Terms terms, int64_t rows, int64_t columns,
                                 std::array<ColumnTotals, kSums> outputs) {
  constexpr int kSummedColumns = kSummedPacks * N;
  __shared__ float tile[kSums][kSummedRows][kSummedColumns];
  const int64_t first_column = int64_t{blockIdx.x} * kSummedColumns;

  Floats<N> sums[kSums]{};
  if (const int64_t column = first_column + int64_t{threadIdx.x} * N; column < columns) {
    const int64_t step = int64_t{gridDim.y} * kSummedRows;
#pragma unroll 2
    for (int64_t row = blockIdx.y * kSummedRows + threadIdx.y; row < rows; row += step)
      terms(row, column, sums);
  }
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum) {
    for (int lane = 0; lane < N; ++lane)
      tile[sum][threadIdx.y][threadIdx.x * N + lane] = sums[sum][lane];
  }
  __syncthreads();

  const int mine = threadIdx.y * kSummedPacks + threadIdx.x;
  if (mine >= kSummedColumns || first_column + mine >= columns) return;
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum) {
    if (outputs[sum].values == nullptr) continue;
    float total = 0;
    for (const auto& row : tile[sum]) total += row[mine];
    store_or_add(outputs[sum].values + blockIdx.y * columns + first_column + mine,
                 Floats<1>{{total}}, outputs[sum].add);
  }
}

/// The terms of the second stage: each sum's rows of partial sums.
struct PartialSums {
  const float* values;
  int64_t columns;
  int64_t each;  ///< The elements of one sum.

  template <int N, int kSums>
  __device__ void operator()(int64_t row, int64_t column, Floats<N> (&sums)[kSums]) const {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum)
      sums[sum] += load<N>(values + sum * each + row * columns + column);
  }
};

/// The sizes of the matrix that is summed, and what its packs must divide.
struct SummedMatrix {
  int64_t rows;
  int64_t columns;
  int64_t row_length = columns;
};

template <int kSums, class Terms, class... T>
void sum_slices(LaunchContext& context, const Terms& terms, const SummedMatrix& matrix,
                int64_t slices, const std::array<ColumnTotals, kSums>& outputs,
                const T*... pointers) {
  const auto start = [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    const dim3 grid(ceil_div(matrix.columns, int64_t{kSummedPacks} * kWidth), slices);
    launch(context, sum_tiles<kWidth, kSums, Terms>, grid, dim3(kSummedPacks, kSummedRows), terms,
           matrix.rows, matrix.columns, outputs);
  };
  with_width(matrix.row_length, start, pointers...);
}

/// `pointers` must list everything that `terms` loads packs from or stores them to.
template <int kSums, class Terms, class T, class... More>
void sum_columns(LaunchContext& context, const Terms& terms, const SummedMatrix& matrix,
                 const std::array<ColumnTotals, kSums>& outputs, const T* first,
                 const More*... pointers) {
  const int64_t tiles_across = ceil_div(matrix.columns * sizeof(T), int64_t{kSummedPacks} * 16);
  const int64_t slices = std::min(ceil_div(matrix.rows, kSummedRows * kLeastPacksPerThread),
                                  ceil_div(kBlocksInFirstStage, tiles_across));
  if (slices == 1) return sum_slices<kSums>(context, terms, matrix, 1, outputs, first, pointers...);
  const int64_t each = slices * matrix.columns;
  auto* partial = context.scratch<float>(kSums * each);
  std::array<ColumnTotals, kSums> partials{};
  for (int sum = 0; sum < kSums; ++sum) partials[sum].values = partial + sum * each;
  sum_slices<kSums>(context, terms, matrix, slices, partials, first, pointers...);
  sum_slices<kSums>(context, PartialSums{partial, matrix.columns, each}, {slices, matrix.columns},
                    1, outputs, partial);
}

}  // namespace limn::cuda
