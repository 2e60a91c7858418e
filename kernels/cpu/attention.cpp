// Scaled dot-product attention in fp32. A head's queries are taken a tile at a time, so only that
// tile's weights exist, and the backward pass computes them again.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "cpu/attention_head.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"
#include "cpu/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// A task's scratch matrix. It is padded, because a block of rows may read past its last row or
/// column.
class Matrix {
 public:
  void resize(int64_t rows, int64_t columns) {
    columns_ = columns;
    values_.resize(std::max<size_t>(values_.size(), (rows + kBlockRows) * (columns + 1)));
  }

  float* operator[](int64_t row) { return values_.data() + row * columns_; }
  Rows left() const { return {values_.data(), columns_}; }
  Rows left_transposed() const { return {values_.data(), 1, columns_}; }
  Columns right() const { return {values_.data(), columns_, 1, columns_}; }

 private:
  std::vector<float> values_;
  int64_t columns_ = 0;
};

/// This many queries are taken at a time, so that their scores stay in the cache.
constexpr int64_t kTileRows = int64_t{8} * kBlockRows;
/// For up to this many queries, packing a key-value cache would cost more than the products.
constexpr int64_t kMostUnpackedRows = 8;

/// A product's right operand, packed for the inner loop.
class Panels {
 public:
  static int64_t width(int64_t columns_left) { return columns_left <= kLanes ? kLanes : kPanel; }

  void pack(Columns right, int64_t depth) {
    depth_ = depth;
    columns_ = right.count;
    values_.resize(ceil_div(right.count, kPanel) * depth, kPanel);
    for (int64_t first = 0; right.count > 0; first += kPanel, right.count -= kPanel) {
      pack_panel(
          {right.data + first * right.column_stride, right.step, right.column_stride, right.count},
          depth, width(right.count), values_[0] + first * depth);
    }
  }

  /// How much of the operand a product uses, from its start, and what it does with the sums.
  struct Use {
    int64_t depth;
    int64_t columns;
    float scale = 1;
    bool add = false;
  };

  /// `out(row)` is where a row of the product goes.
  template <class Out>
  void multiply(Rows left, int64_t rows, Use use, const Out& out) {
    std::array<float*, kBlockRows> targets{};
    for (int64_t top = 0; top < rows; top += kBlockRows) {
      const int64_t count = std::min<int64_t>(kBlockRows, rows - top);
      for (int64_t row = 0; row < count; ++row) targets[row] = out(top + row);
      for (int64_t first = 0; first < use.columns; first += kPanel) {
        const int64_t panel_width = width(columns_ - first);
        float sums[kBlockRows * kPanel];
        const auto block = panel_width < kPanel ? multiply_block<1>
                           : left.step == 1     ? multiply_contiguous
                                                : multiply_block<kPanelVectors>;
        block({left.data + top * left.row_stride, left.row_stride, left.step},
              values_[0] + first * depth_, use.depth, sums);
        for (int64_t row = 0; row < count; ++row) {
          float* to = targets[row] + first;
          for_each_vector(0, std::min(panel_width, columns_ - first),
                          [&](int64_t c, auto lanes) LIMN_INLINE {
                            const Vec sum = load(sums + row * panel_width + c) * splat(use.scale);
                            lanes.put(use.add ? sum + lanes.get(to + c) : sum, to + c);
                          });
        }
      }
    }
  }

 private:
  template <int kVectors>
  static HWY_NOINLINE void multiply_block(Rows rows, const float* panel, int64_t depth,
                                          float* sums) {
    Block<kBlockRows, kVectors>(rows, panel, depth).store_to(sums);
  }

  /// With a step that it knows, the compiler needs one register for each row.
  static HWY_NOINLINE void multiply_contiguous(Rows rows, const float* panel, int64_t depth,
                                               float* sums) {
    Block<kBlockRows>({rows.data, rows.row_stride}, panel, depth).store_to(sums);
  }

  Matrix values_;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
};

/// One thread's scratch memory. "By position" panels have a column for each key, and "by column"
/// ones a column for each of the head's.
struct Workspace {
  Matrix queries;
  Matrix weights;
  Matrix grad_output;
  Matrix grad_scores;
  Matrix copy;
  Panels keys_by_position;
  Panels keys_by_column;
  Panels values;
  Panels tile;
};

class Task : AttentionHead {
 public:
  Task(const AttentionHead& own, Workspace& space) : AttentionHead(own), space_(space) {
    // Rows whose distance is a power of two would compete for the same sets of the cache.
    space_.weights.resize(kTileRows, kv_length + kRun);
  }

  void forward(const ops::Attention& op) {
    if (count == 0) return;
    if (in.slots && count <= kMostUnpackedRows) return forward_unpacked(op);
    space_.keys_by_position.pack(transposed(by_column(in.keys)), size);
    space_.values.pack(by_column(in.values), kv_length);
    for (int64_t top = 0; top < count; top += kTileRows) {
      const Tile tile = score(top);
      for (int64_t i = 0; i < tile.rows; ++i) softmax(space_.weights[i], top + i, op);
      space_.values.multiply(space_.weights.left(), tile.rows, {tile.seen, size},
                             [&](int64_t i) { return query_in(op.out, top + i); });
    }
  }

  void backward(const ops::AttentionBackward& op) {
    for (int64_t p = 0; p < kv_length; ++p) {
      std::fill_n(position_in(op.grad_keys, p), size, 0.0F);
      std::fill_n(position_in(op.grad_values, p), size, 0.0F);
    }
    space_.keys_by_position.pack(transposed(by_column(in.keys)), size);
    space_.keys_by_column.pack(by_column(in.keys), kv_length);
    space_.values.pack(transposed(by_column(in.values)), size);
    Matrix& scores = space_.grad_scores;
    scores.resize(kTileRows, kv_length + kRun);
    for (int64_t top = 0; top < count; top += kTileRows) {
      const Tile tile = score(top);
      gather(op.grad_output, top, tile.rows, space_.grad_output);
      space_.values.multiply(space_.grad_output.left(), tile.rows, {size, tile.seen},
                             [&](int64_t i) { return scores[i]; });
      for (int64_t i = 0; i < tile.rows; ++i)
        softmax_backward(op, top + i, space_.weights[i], scores[i]);

      space_.keys_by_column.multiply(scores.left(), tile.rows, {tile.seen, size, scale},
                                     [&](int64_t i) { return query_in(op.grad_queries, top + i); });
      const auto add_by_position = [&](const Matrix& factors, const Matrix& by_query, float factor,
                                       const Tensor& sums) {
        space_.tile.pack(by_query.right(), tile.rows);
        space_.tile.multiply(factors.left_transposed(), tile.seen, {tile.rows, size, factor, true},
                             [&](int64_t p) { return position_in(sums, p); });
      };
      add_by_position(space_.weights, space_.grad_output, 1, op.grad_values);
      add_by_position(scores, space_.queries, scale, op.grad_keys);
    }
  }

 private:
  struct Tile {
    int64_t rows;
    int64_t seen;  ///< The most keys that any of them sees.
  };

  /// Gathers the tile's queries, and leaves their scores in the workspace's weights.
  Tile score(int64_t top) {
    Tile tile{std::min(kTileRows, count - top), 0};
    for (int64_t i = top; i < top + tile.rows; ++i)
      tile.seen = std::max(tile.seen, visible_length(i));
    gather(in.queries, top, tile.rows, space_.queries);
    space_.keys_by_position.multiply(space_.queries.left(), tile.rows, {size, tile.seen, scale},
                                     [&](int64_t i) { return space_.weights[i]; });
    return tile;
  }

  Columns transposed(const Columns& kv) const { return {kv.data, 1, kv.step, kv_length}; }

  /// A cache's slots lie anywhere, so they are first copied together.
  Columns by_column(const Tensor& kv) const {
    if (!in.slots) return {position_in(kv, 0), kv.row_stride(), 1, size};
    space_.copy.resize(kv_length, size);
    for (int64_t p = 0; p < kv_length; ++p) {
      if (slot_of(p) == ops::kNone) {
        std::fill_n(space_.copy[p], size, 0.0F);
      } else {
        std::copy_n(position_in(kv, p), size, space_.copy[p]);
      }
    }
    return space_.copy.right();
  }

  /// Turns the scores of query `i` into its weights.
  void softmax(float* row, int64_t i, const ops::Attention& op) const {
    const int64_t seen = visible_length(i);
    for (int64_t p = 0; in.slots && p < seen; ++p) {
      if (slot_of(p) == ops::kNone) row[p] = kLowest;
    }
    const Normalizer sum = normalizer(row, seen, row);
    const float share = std::exp(-sum.log_sum);
    for_each_vector(0, seen, [=](int64_t p, auto lanes) LIMN_INLINE {
      lanes.put(lanes.get(row + p) * splat(share), row + p);
    });
    std::fill(row + seen, row + kv_length, 0.0F);
    if (op.statistics) op.statistics.as<float>()[line_of(i)] = sum.largest + sum.log_sum;
    if (op.weights) std::copy_n(row, kv_length, row_of(op.weights, line_of(i)));
  }

  /// Turns query `i`'s scores into its weights, and their gradient into that of the scores.
  void softmax_backward(const ops::AttentionBackward& op, int64_t i, float* weights,
                        float* gradient) const {
    const int64_t seen = visible_length(i);
    const float log_sum = op.statistics.as<float>()[line_of(i)];
    const float mean = dot(query_in(op.output, i), query_in(op.grad_output, i));
    for_each_vector(0, seen, [=](int64_t p, auto lanes) LIMN_INLINE {
      const Vec weight = exponential(lanes.get(weights + p) - splat(log_sum));
      lanes.put(weight, weights + p);
      lanes.put(weight * (lanes.get(gradient + p) - splat(mean)), gradient + p);
    });
    std::fill(weights + seen, weights + kv_length, 0.0F);
    std::fill(gradient + seen, gradient + kv_length, 0.0F);
  }

  HWY_INLINE float dot(const float* a, const float* b) const {
    return sum_of(0, size, [=](int64_t c, auto lanes) LIMN_INLINE {
      return lanes.get(a + c) * lanes.get(b + c);
    });
  }

  void forward_unpacked(const ops::Attention& op) {
    Matrix& weights = space_.weights;
    gather(in.queries, 0, count, space_.queries);
    for (int64_t p = 0; p < kv_length; ++p) {
      if (slot_of(p) == ops::kNone) continue;
      const float* key = position_in(in.keys, p);
      for (int64_t i = 0; i < count; ++i) weights[i][p] = scale * dot(space_.queries[i], key);
    }
    // The queries are no longer needed, so their memory takes the sums.
    Matrix& sums = space_.queries;
    std::fill_n(sums[0], count * size, 0.0F);
    for (int64_t i = 0; i < count; ++i) softmax(weights[i], i, op);
    for (int64_t p = 0; p < kv_length; ++p) {
      if (slot_of(p) == ops::kNone) continue;
      const float* value = position_in(in.values, p);
      for (int64_t i = 0; i < count; ++i) {
        for_each_vector(
            0, size, [=, weight = weights[i][p], sum = sums[i]](int64_t c, auto lanes) LIMN_INLINE {
              lanes.put(hn::MulAdd(splat(weight), lanes.get(value + c), lanes.get(sum + c)),
                        sum + c);
            });
      }
    }
    for (int64_t i = 0; i < count; ++i) std::copy_n(sums[i], size, query_in(op.out, i));
  }

  void gather(const Tensor& from, int64_t top, int64_t queries, Matrix& to) const {
    to.resize(queries, size);
    for (int64_t i = 0; i < queries; ++i) std::copy_n(query_in(from, top + i), size, to[i]);
  }

  Workspace& space_;
};

}  // namespace

void attention(const ops::Attention& op) {
  for_each_head<Workspace>(
      op.in, {op.weights, op.out, op.statistics},
      [&](const AttentionHead& head, Workspace& space) { Task(head, space).forward(op); });
}

void attention_backward(const ops::AttentionBackward& op) {
  for_each_head<Workspace>(
      op.in, {op.grad_queries},
      [&](const AttentionHead& head, Workspace& space) { Task(head, space).backward(op); });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(attention);
void run(const ops::Attention& op) {
  if (runs_in_integers(op)) return attend_in_integers(op);
  if (!op.weights && is_short(op.in)) return run_short(op);
  HWY_DYNAMIC_DISPATCH(attention)(op);
}

HWY_EXPORT(attention_backward);
void run(const ops::AttentionBackward& op) {
  if (is_short(op.in)) return run_short(op);
  HWY_DYNAMIC_DISPATCH(attention_backward)(op);
}

}  // namespace limn::cpu
#endif
