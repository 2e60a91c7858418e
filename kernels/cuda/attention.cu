// Scaled dot-product attention where cuDNN has no engine, after FlashAttention-2 (Dao, 2023). The
// weights exist only a tile at a time, in shared memory, and the backward pass computes them again.
// One block owns each output, so no sum needs atomics.
#include "cuda/attention_tiles.cuh"
#include "cuda/kernels.h"
#include "cuda/reduce.cuh"

namespace limn::cuda {
namespace {

/// In the backward pass the tensors have their gradients beside them.
template <class T>
struct AttentionTensors {
  const T* queries;
  const T* keys;
  const T* values;
  T* output;
  float* statistics;
  const T* grad_output;
  T* grad_queries;
  T* grad_keys;
  T* grad_values;
};

/// The queries and the keys of the tile that a block is working on.
struct TileIndex {
  Query queries[kTileColumns];
  int64_t keys[kTileColumns];
  /// For the backward pass: each query's statistic, and its output . its gradient.
  float log_sums[kTileColumns];
  float means[kTileColumns];

  /// Returns the most keys that any of the queries sees. The whole block must call it.
  template <class T>
  __device__ int list_queries(const BlockHead& head, const AttentionTensors<T>& t, int first,
                              int count) {
    __syncthreads();
    if (const int i = threadIdx.x; i < count) {
      const Query query = queries[i] = head.query(first + i);
      if (t.grad_output != nullptr) {
        float mean = 0;
        for (int64_t at = query.in_output; at < query.in_output + head.layout.size; ++at)
          mean += static_cast<float>(t.output[at]) * static_cast<float>(t.grad_output[at]);
        means[i] = mean;
        log_sums[i] = t.statistics[query.statistic];
      }
    }
    __syncthreads();
    int seen = 0;
    for (int i = 0; i < count; ++i) seen = max(seen, queries[i].visible);
    return seen;
  }

  /// The list is for after the next barrier. The whole block must call it.
  __device__ void list_keys(const BlockHead& head, int first, int count) {
    __syncthreads();
    if (const int i = threadIdx.x; i < count) keys[i] = head.key(first + i);
  }

  __device__ auto in_queries() const {
    return [this](int i) { return queries[i].in_queries; };
  }
  __device__ auto in_output() const {
    return [this](int i) { return queries[i].in_output; };
  }
  __device__ auto in_keys() const {
    return [this](int i) { return keys[i]; };
  }
};

/// Combines one value from each thread that shares a row. The whole block must call it.
template <class Combine>
__device__ void reduce_rows(SharedTiles& shared, float (&values)[kSquare], Combine combine) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSquare; ++i) shared.factors[Square::row(i)][Square::column(0)] = values[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSquare; ++i) {
    const float* row = shared.factors[Square::row(i)];
    values[i] = row[0];
    for (int thread = 1; thread < kThreadsAcross; ++thread)
      values[i] = combine(values[i], row[thread]);
  }
}

/// The softmax of a thread's rows, over the keys so far.
struct RunningSoftmax {
  float largest[kSquare]{-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  float sums[kSquare]{};  ///< Of this thread's columns only.

  /// Turns scores into exponentials, and scales `output` to their new reference.
  __device__ void take(SharedTiles& shared, Square& scores, Square& output) {
    float next[kSquare]{largest[0], largest[1], largest[2], largest[3]};
    Square::for_each([&](int i, int j) { next[i] = fmaxf(next[i], scores.sums[i][j]); });
    reduce_rows(shared, next, Larger());
#pragma unroll
    for (int i = 0; i < kSquare; ++i) {
      const float reference = next[i] == -INFINITY ? 0.0F : next[i];
      const float shrink = expf(largest[i] - reference);
      largest[i] = next[i];
      sums[i] *= shrink;
#pragma unroll
      for (int j = 0; j < kSquare; ++j) {
        sums[i] += scores.sums[i][j] = expf(scores.sums[i][j] - reference);
        output.sums[i][j] *= shrink;
      }
    }
  }
};

template <class T>
__global__ void attend(AttentionLayout layout, SortedRows sorted, int blocks_each,
                       AttentionTensors<T> t) {
  __shared__ SharedTiles shared;
  __shared__ TileIndex index;
  const BlockHead head(layout, sorted, blocks_each);
  for (int top = head.part * kTileRows; top < head.queries; top += blocks_each * kTileRows) {
    const int rows = min(kTileRows, head.queries - top);
    const int seen = index.list_queries(head, t, top, rows);
    RunningSoftmax softmax;
    Square output;
    for (int first = 0; first < seen; first += kTileColumns) {
      const int keys = min(kTileColumns, seen - first);
      index.list_keys(head, first, keys);
      Square scores;
      scores.add_dots(shared, tile_rows(t.queries, rows, index.in_queries()),
                      tile_rows(t.keys, keys, index.in_keys()), layout.size);
      Square::for_each([&](int i, int j) {
        const int key = Square::column(j);
        const bool sees = Square::row(i) < rows &&
                          first + key < index.queries[Square::row(i)].visible &&
                          index.keys[key] != ops::kNone;
        scores.sums[i][j] = sees ? scores.sums[i][j] * layout.scale : -INFINITY;
      });
      softmax.take(shared, scores, output);
      output.add_mix(shared, scores, rows, tile_rows(t.values, keys, index.in_keys()), layout.size);
    }
    reduce_rows(shared, softmax.sums, Plus());
    Square::for_each([&](int i, int j) {
      if (softmax.sums[i] != 0) output.sums[i][j] /= softmax.sums[i];
      if (t.statistics != nullptr && Square::row(i) < rows &&
          Square::first_column() + Square::column(j) == 0)
        t.statistics[index.queries[Square::row(i)].statistic] =
            softmax.largest[i] + logf(softmax.sums[i]);
    });
    output.store(t.output, rows, layout.size, index.in_output());
  }
}

/// Turns a score into its weight, and the weight's gradient into the unscaled score's.
__device__ void softmax_backward(const TileIndex& index, int query, bool sees, float scale,
                                 float& score, float& gradient) {
  score = sees ? expf(score * scale - index.log_sums[query]) : 0.0F;
  gradient = sees ? score * (gradient - index.means[query]) * scale : 0.0F;
}

template <class T>
__global__ void attend_backward_queries(AttentionLayout layout, SortedRows sorted, int blocks_each,
                                        AttentionTensors<T> t) {
  __shared__ SharedTiles shared;
  __shared__ TileIndex index;
  const BlockHead head(layout, sorted, blocks_each);
  for (int top = head.part * kTileRows; top < head.queries; top += blocks_each * kTileRows) {
    const int rows = min(kTileRows, head.queries - top);
    const int seen = index.list_queries(head, t, top, rows);
    Square grad_queries;
    for (int first = 0; first < seen; first += kTileColumns) {
      const int count = min(kTileColumns, seen - first);
      index.list_keys(head, first, count);
      const auto keys = tile_rows(t.keys, count, index.in_keys());
      Square scores;
      Square gradients;
      scores.add_dots(shared, tile_rows(t.queries, rows, index.in_queries()), keys, layout.size);
      gradients.add_dots(shared, tile_rows(t.grad_output, rows, index.in_output()),
                         tile_rows(t.values, count, index.in_keys()), layout.size);
      Square::for_each([&](int i, int j) {
        const int query = Square::row(i);
        softmax_backward(index, query,
                         query < rows && first + Square::column(j) < index.queries[query].visible,
                         layout.scale, scores.sums[i][j], gradients.sums[i][j]);
      });
      grad_queries.add_mix(shared, gradients, rows, keys, layout.size);
    }
    grad_queries.store(t.grad_queries, rows, layout.size, index.in_queries());
  }
}

/// Here a tile's rows are keys, and its columns queries.
template <class T>
__global__ void attend_backward_keys(AttentionLayout layout, SortedRows sorted, int blocks_each,
                                     AttentionTensors<T> t) {
  __shared__ SharedTiles shared;
  __shared__ TileIndex index;
  const BlockHead head(layout, sorted, blocks_each);
  const int top = head.part * kTileRows;
  const int rows = min(kTileRows, layout.kv_length - top);
  index.list_keys(head, top, rows);
  __syncthreads();
  Square grad_keys;
  Square grad_values;
  for (int first = 0; first < head.queries; first += kTileColumns) {
    const int count = min(kTileColumns, head.queries - first);
    if (index.list_queries(head, t, first, count) <= top) continue;
    const auto queries = tile_rows(t.queries, count, index.in_queries());
    const auto grad_output = tile_rows(t.grad_output, count, index.in_output());
    Square scores;
    Square gradients;
    scores.add_dots(shared, tile_rows(t.keys, rows, index.in_keys()), queries, layout.size);
    gradients.add_dots(shared, tile_rows(t.values, rows, index.in_keys()), grad_output,
                       layout.size);
    Square::for_each([&](int i, int j) {
      const int query = Square::column(j);
      softmax_backward(index, query,
                       query < count && top + Square::row(i) < index.queries[query].visible,
                       layout.scale, scores.sums[i][j], gradients.sums[i][j]);
    });
    grad_values.add_mix(shared, scores, rows, grad_output, layout.size);
    grad_keys.add_mix(shared, gradients, rows, queries, layout.size);
  }
  grad_keys.store(t.grad_keys, rows, layout.size, index.in_keys());
  grad_values.store(t.grad_values, rows, layout.size, index.in_keys());
}

/// Writes the weights of a few queries, to be shown. A warp takes one head of one row.
template <class T>
__global__ void write_weights(AttentionLayout layout, AttentionTensors<T> t, float* weights,
                              int64_t lines) {
  const WarpRow warp;
  if (warp.index >= lines) return;
  const auto row = static_cast<int>(warp.index / layout.heads);
  const auto head = static_cast<int>(warp.index % layout.heads);
  const int group = layout.group_of(row);
  const Query query = group != ops::kNone ? layout.query(group, row, head) : Query{};
  float* line = weights + warp.index * layout.kv_length;
  warp.for_my_packs<1>(layout.kv_length, [&](int64_t p) {
    const int64_t key =
        p < query.visible ? layout.key(group, head / layout.sharing(), p) : ops::kNone;
    float sum = 0;
    for (int c = 0; key != ops::kNone && c < layout.size; ++c)
      sum +=
          static_cast<float>(t.queries[query.in_queries + c]) * static_cast<float>(t.keys[key + c]);
    line[p] = key != ops::kNone ? sum * layout.scale : -INFINITY;
  });
  warp_softmax(line, layout.kv_length);
}

template <class T>
struct ZeroUngroupedBody {
  const int32_t* groups;
  T* values;
  int64_t columns;
  int64_t stride;

  __device__ void operator()(Width<1>, int64_t i) const {
    if (groups[i / columns] == ops::kNone) values[i / columns * stride + i % columns] = T(0.0F);
  }
};

template <class T>
struct ZeroMaskedBody {
  const int32_t* lengths;
  T* grad_keys;
  T* grad_values;
  int64_t kv_length;
  int64_t columns;
  int64_t stride;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t row = i / columns;
    if (row % kv_length < lengths[row / kv_length]) return;
    store(grad_keys + row * stride + i % columns, Floats<N>{});
    store(grad_values + row * stride + i % columns, Floats<N>{});
  }
};

struct FillIntegersBody {
  int32_t* out;
  int32_t value;

  __device__ void operator()(Width<1>, int64_t i) const { out[i] = value; }
};

template <class T>
class Launcher {
 public:
  /// Rows without a group are zeroed in `by_row`.
  Launcher(LaunchContext& context, const ops::AttentionInputs& in, const Tensor& by_row)
      : context_(context), in_(in) {
    if (!in.groups) return;
    for_each(context, Width<1>(), by_row.elements(),
             ZeroUngroupedBody<T>{in.groups.as<int32_t>(), by_row.as<T>(), by_row.columns(),
                                  by_row.row_stride()});
    sorted_ = sort_rows(context, in.groups);
  }

  /// A group with more than the mean number of queries has several tiles for each block.
  int64_t query_tiles() const {
    return ceil_div(in_.queries.rows() * in_.heads / in_.kv_heads(), in_.group_count() * kTileRows);
  }
  int64_t key_tiles() const { return ceil_div(in_.kv_length(), kTileRows); }

  template <class Kernel>
  void start(Kernel kernel, int64_t blocks_each, const AttentionTensors<T>& tensors) const {
    const dim3 grid(in_.group_count() * in_.kv_heads() * blocks_each,
                    ceil_div(in_.head_size(), kTileColumns));
    launch(context_, kernel, grid, kTileThreads, AttentionLayout(in_), sorted_,
           static_cast<int>(blocks_each), tensors);
  }

 private:
  LaunchContext& context_;
  const ops::AttentionInputs& in_;
  SortedRows sorted_{};
};

}  // namespace

void fill_integers(LaunchContext& context, const Tensor& out, int32_t value) {
  for_each(context, Width<1>(), out.elements(), FillIntegersBody{out.as<int32_t>(), value});
}

void zero_masked_gradients(LaunchContext& context, const ops::AttentionBackward& op) {
  with_real(op.grad_keys, [&](auto* grad_keys) {
    using T = ElementOf<decltype(grad_keys)>;
    const ZeroMaskedBody<T> body{op.in.lengths.as<int32_t>(), grad_keys,
                                 op.grad_values.as<T>(),      op.in.kv_length(),
                                 op.grad_keys.columns(),      op.grad_keys.row_stride()};
    for_each_pack(context, op.grad_keys.elements(), row_divisor(op.grad_keys), body, grad_keys,
                  body.grad_values);
  });
}

void run(LaunchContext& context, const ops::Attention& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const ops::AttentionInputs& in = op.in;
    const AttentionTensors<T> tensors{in.queries.as<T>(), in.keys.as<T>(), in.values.as<T>(), out,
                                      op.statistics.as<float>()};
    const Launcher<T> launcher(context, in, op.out);
    launcher.start(attend<T>, launcher.query_tiles(), tensors);
    if (!op.weights) return;
    launch(context, write_weights<T>, WarpRow::blocks_for(op.weights.rows()), kBlockSize,
           AttentionLayout(in), tensors, op.weights.as<float>(), op.weights.rows());
  });
}

void run(LaunchContext& context, const ops::AttentionBackward& op) {
  with_real(op.output, [&](auto* output) {
    using T = ElementOf<decltype(output)>;
    const ops::AttentionInputs& in = op.in;
    const AttentionTensors<T> tensors{in.queries.as<T>(),        in.keys.as<T>(),
                                      in.values.as<T>(),         output,
                                      op.statistics.as<float>(), op.grad_output.as<T>(),
                                      op.grad_queries.as<T>(),   op.grad_keys.as<T>(),
                                      op.grad_values.as<T>()};
    const Launcher<T> launcher(context, in, op.grad_queries);
    launcher.start(attend_backward_queries<T>, launcher.query_tiles(), tensors);
    launcher.start(attend_backward_keys<T>, launcher.key_tiles(), tensors);
  });
}

}  // namespace limn::cuda
