// Large sums take two stages, as atomic additions would make runs differ. The split depends on the
// shape alone, not on the card.
#include "cuda/kernels.h"
#include "cuda/reduce.cuh"

namespace limn::cuda {
namespace {

/// Enough blocks to fill an H100 once.
constexpr int64_t kBlocksInFirstStage = 1024;
constexpr int64_t kLeastPacksPerThread = 8;

/// A block reads 128 contiguous bytes from each of 32 rows at a time.
constexpr int kTilePacks = 8;
constexpr int kTileRows = kBlockSize / kTilePacks;

/// Sums every gridDim.y-th tile of rows into row blockIdx.y of `out`.
template <int N, class T>
__global__ void sum_columns(const T* in, const T* factors, int64_t rows, int64_t columns,
                            float* out, bool add) {
  constexpr int kTileColumns = kTilePacks * N;
  __shared__ float tile[kTileRows][kTileColumns];
  const int64_t first_column = int64_t{blockIdx.x} * kTileColumns;

  Floats<N> sums{};
  if (const int64_t column = first_column + int64_t{threadIdx.x} * N; column < columns) {
    const int64_t step = int64_t{gridDim.y} * kTileRows;
#pragma unroll 4
    for (int64_t row = blockIdx.y * kTileRows + threadIdx.y; row < rows; row += step) {
      const Floats<N> values = load<N>(in + row * columns + column);
      const Floats<N> times = load_or<N>(factors, row * columns + column, 1);
      for (int lane = 0; lane < N; ++lane) sums[lane] += values[lane] * times[lane];
    }
  }
  for (int lane = 0; lane < N; ++lane) tile[threadIdx.y][threadIdx.x * N + lane] = sums[lane];
  __syncthreads();

  const int mine = threadIdx.y * kTilePacks + threadIdx.x;
  if (mine < kTileColumns && first_column + mine < columns) {
    float total = 0;
    for (const auto& row : tile) total += row[mine];
    store_or_add(out + blockIdx.y * columns + first_column + mine, Floats<1>{{total}}, add);
  }
}

template <class T>
void sum_slices(LaunchContext& context, const T* in, int64_t rows, int64_t columns, int64_t slices,
                float* out, bool add, const T* factors = nullptr) {
  const auto start = [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    const dim3 grid(ceil_div(columns, int64_t{kTilePacks} * kWidth), slices);
    launch(context, sum_columns<kWidth, T>, grid, dim3(kTilePacks, kTileRows), in, factors, rows,
           columns, out, add);
  };
  with_width(columns, start, in, factors);
}

int64_t count_slices(const Tensor& in) {
  const auto row_bytes = static_cast<int64_t>(in.columns() * size_of(in.type));
  const int64_t tiles_across = ceil_div(row_bytes, int64_t{kTilePacks} * 16);
  return std::min(ceil_div(in.rows(), kTileRows * kLeastPacksPerThread),
                  ceil_div(kBlocksInFirstStage, tiles_across));
}

template <int N>
__global__ void sum_squares(const float* in, int64_t count, float* of_block) {
  float sum = 0;
  stride_over<N>(count, thread_in_grid(), int64_t{gridDim.x} * blockDim.x,
                 [&](auto width, int64_t i) {
                   for (const float x : load<decltype(width)::value>(in + i).lanes) sum += x * x;
                 });
  sum = block_reduce(sum, Plus());
  if (threadIdx.x == 0) of_block[blockIdx.x] = sum;
}

}  // namespace

void run(LaunchContext& context, const ops::ColumnSum& op) {
  const int64_t columns = op.in.columns();
  const int64_t slices = count_slices(op.in);
  float* out = op.out.as<float>();
  with_real(op.in, [&](const auto* in) {
    const auto* factors = op.factors.as<ElementOf<decltype(in)>>();
    if (slices == 1) return sum_slices(context, in, op.in.rows(), columns, 1, out, op.add, factors);
    float* partial = context.scratch<float>(slices * columns);
    sum_slices(context, in, op.in.rows(), columns, slices, partial, false, factors);
    sum_slices(context, partial, slices, columns, 1, out, op.add);
  });
}

void run(LaunchContext& context, const ops::SumSquares& op) {
  const float* in = op.in.as<float>();
  const int64_t count = op.in.elements();
  const int64_t blocks =
      std::min(ceil_div(count, 4 * kLeastPacksPerThread * kBlockSize), kBlocksInFirstStage);
  float* partial = context.scratch<float>(blocks);
  const auto start = [&](auto width) {
    launch(context, sum_squares<decltype(width)::value>, blocks, kBlockSize, in, count, partial);
  };
  with_width(kFlat, start, in);
  sum_slices(context, partial, blocks, 1, 1, op.out.as<float>(), op.add);
}

}  // namespace limn::cuda
