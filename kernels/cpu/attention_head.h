// The CPU's attention shares its work out by heads of the keys. This is where one such head, and
// the queries that read it, lie in an op's tensors.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace limn::cpu {

/// Lists each group's rows. `groups` is as the attention ops have it, and may be absent.
inline std::vector<std::vector<int64_t>> rows_by_group(const Tensor& groups, int64_t rows,
                                                       int64_t count) {
  std::vector<std::vector<int64_t>> members(count);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t group = groups ? groups.as<int32_t>()[row] : row / (rows / count);
    if (group != ops::kNone) members[group].push_back(row);
  }
  return members;
}

/// Its query `i` is one of the `sharing` heads of one of its group's rows.
struct AttentionHead {
  AttentionHead(const ops::AttentionInputs& inputs, std::span<const int64_t> own_rows,
                int64_t own_group, int64_t own_head)
      : in(inputs),
        rows(own_rows),
        group(own_group),
        head(own_head),
        sharing(inputs.heads / inputs.kv_heads()),
        count(std::ssize(own_rows) * sharing),
        kv_length(inputs.kv_length()),
        size(inputs.head_size()),
        scale(1 / std::sqrt(static_cast<float>(size))) {}

  /// The index among [rows, heads].
  int64_t line_of(int64_t i) const {
    return rows[i / sharing] * in.heads + head * sharing + i % sharing;
  }
  /// Query `i`'s part of a tensor that is shaped like the queries.
  float* query_in(const Tensor& tensor, int64_t i) const {
    return row_of(tensor, rows[i / sharing]) + (head * sharing + i % sharing) * size;
  }
  /// A position's part of a tensor that is shaped like the keys.
  float* position_in(const Tensor& tensor, int64_t position) const {
    return row_of(tensor, slot_of(position)) + head * size;
  }

  int64_t slot_of(int64_t position) const {
    if (!in.slots) return group * kv_length + position;
    return in.slots.as<int32_t>()[group * in.slots.columns() + position];
  }
  int64_t visible_length(int64_t i) const {
    const int64_t length = in.lengths ? in.lengths.as<int32_t>()[group] : kv_length;
    if (in.causal) return std::min(length, i / sharing + 1);
    if (!in.causal_positions) return length;
    return std::min<int64_t>(length, in.causal_positions.as<int32_t>()[rows[i / sharing]] + 1);
  }

  const ops::AttentionInputs& in;
  std::span<const int64_t> rows;
  int64_t group;
  int64_t head;
  int64_t sharing;  ///< How many of the queries' heads read this head of the keys.
  int64_t count;    ///< Of its queries.
  int64_t kv_length;
  int64_t size;  ///< The head's share of the width.
  float scale;
};

/// Calls `work(head, workspace)` for each head of each group, with one Workspace for each thread.
/// Rows without a group are zeroed in each of `by_row`.
template <class Workspace, class Work>
void for_each_head(const ops::AttentionInputs& in, std::initializer_list<Tensor> by_row,
                   const Work& work) {
  const int64_t rows = in.queries.shape[0];
  for (int64_t row = 0; in.groups && row < rows; ++row) {
    if (in.groups.as<int32_t>()[row] != ops::kNone) continue;
    for (const Tensor& tensor : by_row) {
      if (tensor) std::fill_n(tensor.slice(row, 1).as<float>(), tensor.elements() / rows, 0.0F);
    }
  }
  const auto members = rows_by_group(in.groups, rows, in.group_count());
  std::vector<Workspace> spaces(omp_get_max_threads());
  const int64_t heads = in.kv_heads();
  // Threads that took turns at very many small heads would wait for each other's cache lines.
  const int64_t count = std::ssize(members) * heads;
  const int64_t tasks = std::min<int64_t>(count, 16 * std::ssize(spaces));
  for_each_task(tasks, [&](int64_t task, int thread) {
    const Share share(count, tasks, task);
    for (int64_t index = share.first; index < share.end; ++index) {
      const int64_t group = index / heads;
      work(AttentionHead(in, members[group], group, index % heads), spaces[thread]);
    }
  });
}

/// Whether the op runs in integers: it may, and is an encoder's, with enough queries to gain by it.
inline bool runs_in_integers(const ops::Attention& op) {
  return op.may_quantize && !op.in.is_masked() && !op.statistics && !op.weights &&
         op.in.rows_per_group() >= 32;
}
void attend_in_integers(const ops::Attention& op);

/// The most queries, keys and columns of a head that the kernel for sentences takes.
constexpr int64_t kShortAttention = 64;
/// Whether that kernel can run the op: each head is also whole vectors wide, has its own keys, and
/// has no gaps among them.
bool is_short(const ops::AttentionInputs& in);
void run_short(const ops::Attention& op);
void run_short(const ops::AttentionBackward& op);

}  // namespace limn::cpu
