#include "cuda/column_sums.cuh"
#include "cuda/kernels.h"
#include "cuda/reduce.cuh"

namespace limn::cuda {
namespace {

template <class T>
struct ProductTerms {
  const T* in;
  const T* factors;
  int64_t stride;
  int64_t columns;

  template <int N>
  __device__ void operator()(int64_t row, int64_t column, Floats<N> (&sums)[1]) const {
    const Floats<N> values = load<N>(in + row * stride + column);
    const Floats<N> times = load_or<N>(factors, row * columns + column, 1);
    for (int lane = 0; lane < N; ++lane) sums[0][lane] += values[lane] * times[lane];
  }
};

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
  with_real(op.in, [&](auto* in) {
    using T = ElementOf<decltype(in)>;
    const ProductTerms<T> terms{in, op.factors.as<T>(), op.in.row_stride(), op.in.columns()};
    sum_columns<1>(context, terms, {op.in.rows(), op.in.columns(), row_divisor(op.in)},
                   {{{op.out.as<float>(), op.add}}}, in, terms.factors);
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
  sum_slices<1>(context, PartialSums{partial, 1, 0}, {blocks, 1}, 1,
                {{{op.out.as<float>(), op.add}}}, partial);
}

}  // namespace limn::cuda
