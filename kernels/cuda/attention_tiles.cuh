// The parts of the tiled attention kernels: where a head's queries and keys lie, and two products
// of tiles in shared memory.
#pragma once

#include <cmath>

#include "cuda/launch.cuh"
#include "cuda/sorted_rows.cuh"
#include "limn/backend/ops.h"

namespace limn::cuda {

/// A product has kTileRows by kTileColumns sums, and each thread a square of them.
constexpr int kTileRows = 32;
constexpr int kTileColumns = 64;
constexpr int kSquare = 4;
constexpr int kThreadsAcross = kTileColumns / kSquare;
constexpr int kTileThreads = kTileRows / kSquare * kThreadsAcross;

/// One head of one row of the queries.
struct Query {
  int64_t in_queries;  ///< The offset of its first element.
  int64_t in_output;
  int64_t statistic;
  int visible;  ///< How many keys it sees.
};

/// Maps the queries to the keys that they attend to.
struct AttentionLayout {
  explicit AttentionLayout(const ops::AttentionInputs& in)
      : groups(in.groups.as<int32_t>()),
        causal_positions(in.causal_positions.as<int32_t>()),
        lengths(in.lengths.as<int32_t>()),
        slots(in.slots.as<int32_t>()),
        query_stride(in.queries.row_stride()),
        kv_stride(in.keys.row_stride()),
        positions(static_cast<int>((in.slots ? in.slots : in.keys).shape[1])),
        rows_per_group(static_cast<int>(in.rows_per_group())),
        kv_length(static_cast<int>(in.kv_length())),
        heads(static_cast<int>(in.heads)),
        kv_heads(static_cast<int>(in.kv_heads())),
        size(static_cast<int>(in.head_size())),
        scale(1 / std::sqrt(static_cast<float>(size))),
        causal(in.causal) {}

  __device__ int sharing() const { return heads / kv_heads; }
  __device__ int group_of(int row) const {
    return groups != nullptr ? groups[row] : row / rows_per_group;
  }

  __device__ Query query(int group, int row, int head) const {
    int visible = lengths != nullptr ? lengths[group] : kv_length;
    if (causal) visible = min(visible, row % rows_per_group + 1);
    if (causal_positions != nullptr) visible = min(visible, causal_positions[row] + 1);
    const int64_t line = int64_t{row} * heads + head;
    // Equal runs keep their statistics in cuDNN's order, since it may run the other pass.
    return {row * query_stride + int64_t{head} * size, line * size,
            groups != nullptr
                ? line
                : (int64_t{group} * heads + head) * rows_per_group + row % rows_per_group,
            visible};
  }

  /// The offset of a key's or a value's first element, or kNone.
  __device__ int64_t key(int group, int kv_head, int position) const {
    const int64_t index = int64_t{group} * positions + position;
    const int64_t slot = slots != nullptr ? slots[index] : index;
    return slot == ops::kNone ? slot : slot * kv_stride + int64_t{kv_head} * size;
  }

  const int32_t* groups;
  const int32_t* causal_positions;
  const int32_t* lengths;
  const int32_t* slots;
  int64_t query_stride;
  int64_t kv_stride;
  int positions;  ///< From one group to the next.
  int rows_per_group;
  int kv_length;
  int heads;
  int kv_heads;
  int size;  ///< A head's share of the width.
  float scale;
  bool causal;
};

/// The padding column keeps a tile's rows in different banks.
struct SharedTiles {
  float few[kTileRows][kTileColumns + 1];
  float many[kTileColumns][kTileColumns + 1];
  float factors[kTileRows][kTileColumns + 1];
};

/// Some rows of a tensor. `offset(i)` is where row i begins, or kNone for a row of zeros.
template <class T, class Offset>
struct TileRows {
  const T* data;
  Offset offset;
  int count;

  /// Copies `width` columns, from `first` on.
  __device__ void load(float (*tile)[kTileColumns + 1], int first, int width) const {
    const int column = threadIdx.x % kTileColumns;
    if (column >= width) return;
    for (int row = threadIdx.x / kTileColumns; row < count; row += kTileThreads / kTileColumns) {
      const int64_t start = offset(row);
      tile[row][column] =
          start == ops::kNone ? 0.0F : static_cast<float>(data[start + first + column]);
    }
  }
};

template <class T, class Offset>
__device__ TileRows<T, Offset> tile_rows(const T* data, int count, Offset offset) {
  return {data, offset, count};
}

/// A thread's sums. Those outside the operands' counts hold anything.
struct Square {
  float sums[kSquare][kSquare]{};

  __device__ static int row(int i) { return threadIdx.x / kThreadsAcross * kSquare + i; }
  __device__ static int column(int j) { return threadIdx.x % kThreadsAcross + j * kThreadsAcross; }

  /// Calls `visit(i, j)`, with subscripts that are constant and so keep arrays in registers.
  template <class Visit>
  __device__ static void for_each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kSquare; ++i) {
#pragma unroll
      for (int j = 0; j < kSquare; ++j) visit(i, j);
    }
  }

  /// Adds the dot product of each of `a`'s rows with each of `b`'s. The whole block must call it.
  template <class A, class B>
  __device__ void add_dots(SharedTiles& shared, const A& a, const B& b, int size) {
    for (int first = 0; first < size; first += kTileColumns) {
      const int depth = min(kTileColumns, size - first);
      __syncthreads();
      a.load(shared.few, first, depth);
      b.load(shared.many, first, depth);
      __syncthreads();
      if (row(0) >= a.count || column(0) >= b.count) continue;
      for (int k = 0; k < depth; ++k)
        for_each(
            [&](int i, int j) { sums[i][j] += shared.few[row(i)][k] * shared.many[column(j)][k]; });
    }
  }

  /// Adds `rows` rows of `factors` times the block's columns of `b`. The whole block must call it.
  template <class B>
  __device__ void add_mix(SharedTiles& shared, const Square& factors, int rows, const B& b,
                          int size) {
    const int width = min(kTileColumns, size - first_column());
    __syncthreads();
    for_each([&](int i, int j) { shared.factors[row(i)][column(j)] = factors.sums[i][j]; });
    b.load(shared.many, first_column(), width);
    __syncthreads();
    if (row(0) >= rows || column(0) >= width) return;
    for (int k = 0; k < b.count; ++k)
      for_each([&](int i, int j) {
        sums[i][j] += shared.factors[row(i)][k] * shared.many[k][column(j)];
      });
  }

  /// Writes the block's columns of `rows` rows, each of which begins at `offset(row)`.
  template <class T, class Offset>
  __device__ void store(T* data, int rows, int size, const Offset& offset) const {
    for_each([&](int i, int j) {
      const int c = first_column() + column(j);
      if (row(i) < rows && c < size) data[offset(row(i)) + c] = T(sums[i][j]);
    });
  }

  /// A head that is wider than a tile has a block for each tile's width of its output.
  __device__ static int first_column() { return blockIdx.y * kTileColumns; }
};

/// The head of the keys that a block works on, and the queries that read it.
struct BlockHead {
  /// Each head has `blocks_each` blocks.
  __device__ BlockHead(const AttentionLayout& of, const SortedRows& by_group, int blocks_each)
      : layout(of),
        sorted(by_group),
        part(blockIdx.x % blocks_each),
        kv_head(blockIdx.x / blocks_each % of.kv_heads),
        group(blockIdx.x / blocks_each / of.kv_heads) {
    const bool listed = layout.groups != nullptr;
    first_row = listed ? sorted.lower_bound(0, group) : group * layout.rows_per_group;
    queries = layout.sharing() * (listed ? sorted.lower_bound(first_row, group + 1) - first_row
                                         : layout.rows_per_group);
  }

  __device__ Query query(int i) const {
    const int member = first_row + i / layout.sharing();
    return layout.query(group, layout.groups != nullptr ? sorted.entries[member].row : member,
                        kv_head * layout.sharing() + i % layout.sharing());
  }
  __device__ int64_t key(int position) const { return layout.key(group, kv_head, position); }

  AttentionLayout layout;
  SortedRows sorted;  ///< Unused if the groups take equal runs of rows.
  int part;           ///< Which of the head's blocks this is.
  int kv_head;
  int group;
  int first_row = 0;
  int queries = 0;
};

}  // namespace limn::cuda
