// A recurrence attends with few rows at a time. To fill the card, each row has a block and each of
// its cells a warp, and the softmax and the sum over the cells are in the same kernel.
#include <cmath>

#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "cuda/sorted_rows.cuh"

namespace limn::cuda {
namespace {

template <class T>
struct AdditiveInputs {
  AdditiveInputs(const ops::AdditiveAttentionInputs& in, const Tensor& softmax,
                 const Tensor& result)
      : queries(in.queries.as<T>()),
        keys(in.keys.as<T>()),
        values(in.values.as<T>()),
        groups(in.groups.as<int32_t>()),
        scorer(in.scorer.as<float>()),
        weights(softmax.as<float>()),
        output(result.as<T>()),
        output_stride(result.row_stride()),
        cells(in.cells()),
        width(in.queries.columns()) {}

  /// `place` is a cell's place among those of all groups.
  template <int N>
  __device__ Floats<N> tanh_at(int64_t row, int64_t place, int64_t column) const {
    Floats<N> x = load<N>(queries + row * width + column);
    x += load<N>(keys + place * width + column);
    for (int lane = 0; lane < N; ++lane) x[lane] = tanhf(x[lane]);
    return x;
  }

  const T* queries;
  const T* keys;
  const T* values;
  const int32_t* groups;
  const float* scorer;
  float* weights;
  T* output;  ///< Or its gradient.
  int64_t output_stride;
  int64_t cells;
  int64_t width;
};

/// A block's row. One without a group has no cells.
template <int N, class T>
struct BlockRow {
  __device__ explicit BlockRow(const AdditiveInputs<T>& in)
      : first_place(in.groups[index] * in.cells),
        cells(in.groups[index] == ops::kNone ? 0 : in.cells),
        all_cells(in.cells),
        width(in.width) {}

  /// Sets each cell of `line` to the sum of `term(place, column)` over the packs of columns.
  template <class Term>
  __device__ void sum_each_cell(float* line, const Term& term) const {
    const WarpRow warp;
    for (int64_t cell = threadIdx.x / kWarpSize; cell < all_cells; cell += kBlockSize / kWarpSize) {
      float sum = 0;
      if (cells > 0) {
        warp.for_my_packs<N>(width, [&](int64_t c) { sum += term(first_place + cell, c); });
        sum = warp_reduce(sum, Plus());
      }
      if (warp.lane == 0) line[cell] = sum;
    }
    __syncthreads();
  }

  /// Sets `out` to the sum of `term(place, column)` over the cells, weighted by `line`.
  template <class Term>
  __device__ void mix_cells(const float* line, T* out, const Term& term) const {
    __syncthreads();
    for (int64_t c = int64_t{threadIdx.x} * N; c < width; c += int64_t{kBlockSize} * N) {
      Floats<N> sums{};
      for (int64_t cell = 0; cell < cells; ++cell) {
        const Floats<N> x = term(first_place + cell, c);
        for (int lane = 0; lane < N; ++lane) sums[lane] += line[cell] * x[lane];
      }
      store(out + c, sums);
    }
  }

  __device__ bool in_first_warp() const { return cells > 0 && threadIdx.x < kWarpSize; }

  int64_t index = blockIdx.x;
  int64_t first_place;
  int64_t cells;
  int64_t all_cells;
  int64_t width;  ///< A multiple of N.
};

template <int N, class T>
__global__ void attend_additively(AdditiveInputs<T> in) {
  const BlockRow<N, T> row(in);
  float* weights = in.weights + row.index * in.cells;
  row.sum_each_cell(weights, [&](int64_t place, int64_t c) {
    const Floats<N> y = in.template tanh_at<N>(row.index, place, c);
    float sum = 0;
    for (int lane = 0; lane < N; ++lane) sum += in.scorer[c + lane] * y[lane];
    return sum;
  });
  if (row.in_first_warp()) warp_softmax(weights, in.cells);
  row.mix_cells(weights, in.output + row.index * in.output_stride, [&](int64_t place, int64_t c) {
    return load<N>(in.values + place * in.width + c);
  });
}

template <int N, class T>
__global__ void attend_additively_backward(AdditiveInputs<T> in, float* grad_scores,
                                           T* grad_queries) {
  const BlockRow<N, T> row(in);
  const float* weights = in.weights + row.index * in.cells;
  float* scores = grad_scores + row.index * in.cells;
  row.sum_each_cell(scores, [&](int64_t place, int64_t c) {
    const Floats<N> gradient = load<N>(in.output + row.index * in.output_stride + c);
    const Floats<N> value = load<N>(in.values + place * in.width + c);
    float sum = 0;
    for (int lane = 0; lane < N; ++lane) sum += gradient[lane] * value[lane];
    return sum;
  });
  if (row.in_first_warp()) {
    const WarpRow warp;
    float mean = 0;
    warp.for_my_packs<1>(in.cells, [&](int64_t cell) { mean += weights[cell] * scores[cell]; });
    mean = warp_reduce(mean, Plus());
    warp.for_my_packs<1>(
        in.cells, [&](int64_t cell) { scores[cell] = weights[cell] * (scores[cell] - mean); });
  }
  row.mix_cells(scores, grad_queries + row.index * in.width, [&](int64_t place, int64_t c) {
    Floats<N> y = in.template tanh_at<N>(row.index, place, c);
    for (int lane = 0; lane < N; ++lane) y[lane] = in.scorer[c + lane] * (1 - y[lane] * y[lane]);
    return y;
  });
}

/// Each thread sums one pack of one cell over the rows of its group, in order.
template <class T>
struct BackwardKeysBody {
  AdditiveInputs<T> in;
  SortedRows sorted;
  const float* grad_scores;
  T* grad_keys;
  T* grad_values;
  float* grad_scorer;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t place = i / in.width;
    const int64_t c = i % in.width;
    const int begin = sorted.lower_bound(0, place / in.cells);
    const int end = sorted.lower_bound(begin, place / in.cells + 1);
    Floats<N> of_key{};
    Floats<N> of_value{};
    Floats<N> of_scorer{};
    for (int member = begin; member < end; ++member) {
      const int64_t row = sorted.entries[member].row;
      const float score = grad_scores[row * in.cells + place % in.cells];
      const float weight = in.weights[row * in.cells + place % in.cells];
      const Floats<N> y = in.template tanh_at<N>(row, place, c);
      const Floats<N> gradient = load<N>(in.output + row * in.output_stride + c);
      for (int lane = 0; lane < N; ++lane) {
        of_key[lane] += score * (1 - y[lane] * y[lane]);
        of_scorer[lane] += score * y[lane];
        of_value[lane] += weight * gradient[lane];
      }
    }
    for (int lane = 0; lane < N; ++lane) of_key[lane] *= in.scorer[c + lane];
    store(grad_keys + i, of_key);
    store(grad_values + i, of_value);
    store(grad_scorer + i, of_scorer);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::AdditiveAttention& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const AdditiveInputs<T> in(op.in, op.weights, op.out);
    const auto start = [&](auto width) {
      launch(context, attend_additively<decltype(width)::value, T>, op.out.rows(), kBlockSize, in);
    };
    with_width(row_divisor(op.out), start, in.queries, in.keys, in.values, out);
  });
}

void run(LaunchContext& context, const ops::AdditiveAttentionBackward& op) {
  with_real(op.grad_queries, [&](auto* grad_queries) {
    using T = ElementOf<decltype(grad_queries)>;
    const AdditiveInputs<T> in(op.in, op.weights, op.grad_output);
    const auto start = [&](auto width) {
      launch(context, attend_additively_backward<decltype(width)::value, T>, op.grad_queries.rows(),
             kBlockSize, in, op.grad_scores.as<float>(), grad_queries);
    };
    with_width(row_divisor(op.grad_output), start, in.queries, in.keys, in.values, in.output,
               grad_queries);
  });
}

void run(LaunchContext& context, const ops::AdditiveAttentionBackwardKeys& op) {
  const SortedRows sorted = sort_rows(context, op.in.groups);
  with_real(op.grad_keys, [&](auto* grad_keys) {
    using T = ElementOf<decltype(grad_keys)>;
    const BackwardKeysBody<T> body{{op.in, op.weights, op.grad_output},
                                   sorted,
                                   op.grad_scores.as<float>(),
                                   grad_keys,
                                   op.grad_values.as<T>(),
                                   op.grad_scorer.as<float>()};
    for_each_pack(context, op.grad_keys.elements(), row_divisor(op.grad_output), body,
                  body.in.queries, body.in.keys, body.in.output, grad_keys, body.grad_values,
                  body.grad_scorer);
  });
}

}  // namespace limn::cuda
