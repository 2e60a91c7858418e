#include <numeric>

#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "cuda/sorted_rows.cuh"

namespace limn::cuda {
namespace {

/// The reads are scattered, which is cheap only because the one use, fc6's input, fits the cache.
template <class T>
struct TransposeBody {
  const T* in;
  T* out;
  int64_t rows;
  int64_t columns;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t line = i / rows;
    out[i] = in[(line / columns * rows + i % rows) * columns + line % columns];
  }
};

template <class In, class Out>
struct GatherBody {
  const In* table;
  const int32_t* indices;
  Out* out;
  int64_t columns;
  int64_t count;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t row = i / count;
    const int64_t column = i % count;
    const int32_t index = indices[row];
    store(out + row * columns + column,
          index == ops::kNone ? Floats<N>{} : load<N>(table + index * columns + column));
  }
};

template <class T>
struct CopyColumnsBody {
  const T* in;
  T* out;
  int64_t in_columns;
  int64_t out_columns;
  int64_t count;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    store(out + i / count * out_columns + i % count,
          load<N>(in + i / count * in_columns + i % count));
  }
};

/// A stable sort in one launch: a warp finds its row's position by counting the rows that precede
/// it. That is quadratic, but a batch has only thousands of rows.
__global__ void sort_by_index(const int32_t* indices, int64_t rows, IndexedRow* sorted) {
  const int64_t row = thread_in_grid() / kWarpSize;
  if (row >= rows) return;
  const int lane = threadIdx.x % kWarpSize;
  const int32_t index = indices[row];
  int position = 0;
  for (int64_t other = lane; other < rows; other += kWarpSize) {
    position += indices[other] < index || (indices[other] == index && other < row);
  }
  position = warp_reduce(position, Plus());
  if (lane == 0) sorted[position] = {index, static_cast<int32_t>(row)};
}

/// One thread computes each pack of the output, and adds its rows up in order.
template <class In, class Out>
struct SegmentSumBody {
  const In* in;
  SortedRows sorted;
  Out* out;
  int64_t columns;
  bool add;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t entry = i / columns;
    const int begin = sorted.lower_bound(0, entry);
    const bool used = begin < sorted.count && sorted.entries[begin].index == entry;
    if (add && !used) return;
    // With the end known, the loads for a frequent word overlap.
    const int end = used ? sorted.lower_bound(begin, entry + 1) : begin;
    Floats<N> sums{};
#pragma unroll 8
    for (int position = begin; position < end; ++position) {
      sums += load<N>(in + sorted.entries[position].row * columns + i % columns);
    }
    store_or_add(out + i, sums, add);
  }
};

template <class In, class Out>
void sum_segments(LaunchContext& context, const ops::SegmentSumRows& op, SortedRows sorted) {
  const SegmentSumBody<In, Out> body{op.in.as<In>(), sorted, op.out.as<Out>(), op.out.columns(),
                                     op.add};
  for_each_pack(context, op.out.elements(), body.columns, body, body.in, body.out);
}

}  // namespace

SortedRows sort_rows(LaunchContext& context, const Tensor& indices) {
  const int64_t rows = indices.elements();
  auto* sorted = context.scratch<IndexedRow>(rows);
  launch(context, sort_by_index, ceil_div(rows * kWarpSize, kBlockSize), kBlockSize,
         indices.as<int32_t>(), rows, sorted);
  return {sorted, static_cast<int>(rows)};
}

void run(LaunchContext& context, const ops::CopyColumns& op) {
  with_real(op.in, [&](auto* in) {
    using T = ElementOf<decltype(in)>;
    const CopyColumnsBody<T> body{in + op.in_first, op.out.as<T>() + op.out_first,
                                  op.in.row_stride(), op.out.columns(), op.count};
    const int64_t divisor = std::gcd(op.count, std::gcd(body.in_columns, body.out_columns));
    for_each_pack(context, op.in.rows() * op.count, divisor, body, body.in, body.out);
  });
}

void run(LaunchContext& context, const ops::Transpose& op) {
  with_real(op.in, [&](auto* in) {
    using T = ElementOf<decltype(in)>;
    for_each(context, Width<1>(), op.out.elements(),
             TransposeBody<T>{in, op.out.as<T>(), op.in.shape[1], op.in.shape[2]});
  });
}

void run(LaunchContext& context, const ops::GatherRows& op) {
  with_reals(op.table, op.out, [&](auto* table, auto* out) {
    const GatherBody<ElementOf<decltype(table)>, ElementOf<decltype(out)>> body{
        table, op.indices.as<int32_t>(), out, op.out.columns(), op.copied_columns()};
    for_each_pack(context, op.out.rows() * body.count, std::gcd(body.columns, body.count), body,
                  table, out);
  });
}

void run(LaunchContext& context, const ops::SegmentSumRows& op) {
  const SortedRows sorted = sort_rows(context, op.indices);
  with_real(op.in, [&](auto* in) {
    using In = ElementOf<decltype(in)>;
    (op.out.type == op.in.type ? sum_segments<In, In> : sum_segments<In, float>)(context, op,
                                                                                 sorted);
  });
}

}  // namespace limn::cuda
