// A task is one head of one group's keys: the queries that read it are gathered, and the rest is
// small matrix products.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "cpu/kernels.h"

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

/// The forward pass takes this many queries at a time, so that their scores stay in the cache.
constexpr int64_t kTileRows = int64_t{8} * kBlockRows;
/// For up to this many queries, packing a key-value cache would cost more than the products.
constexpr int64_t kMostUnpackedRows = 8;

/// One thread's scratch matrices.
struct Workspace {
  Matrix queries;
  Matrix weights;
  Matrix grad_output;
  Matrix grad_scores;
  Matrix keys;
  Matrix values;
  Matrix panels;
  Matrix value_panels;
};

class Task {
 public:
  Task(const ops::AttentionInputs& inputs, const std::vector<int64_t>& own_rows, int64_t group,
       int64_t head, Workspace& space)
      : in_(inputs),
        rows_(own_rows),
        sharing_(inputs.heads / inputs.kv_heads()),
        count_(std::ssize(own_rows) * sharing_),
        kv_length_(inputs.kv_length()),
        kv_width_(inputs.keys.columns()),
        size_(inputs.head_size()),
        group_(group),
        head_(head),
        scale_(inputs.scorer ? 1 : 1 / std::sqrt(static_cast<float>(size_))),
        space_(space) {
    gather(in_.queries, space_.queries);
  }

  void forward(const ops::Attention& op) {
    if (in_.slots && !in_.scorer && count_ <= kMostUnpackedRows) return forward_unpacked(op);
    const Columns keys = contiguous(in_.keys, space_.keys);
    if (!in_.scorer) pack({keys.data, 1, keys.step, kv_length_}, size_, space_.panels);
    pack(contiguous(in_.values, space_.values), kv_length_, space_.value_panels);
    Matrix& weights = space_.weights;
    // Rows whose distance is a power of two would compete for the same sets of the cache.
    weights.resize(kTileRows, kv_length_ + kRun);
    for (int64_t top = 0; top < count_; top += kTileRows) {
      const int64_t rows = std::min(kTileRows, count_ - top);
      int64_t seen = 0;
      for (int64_t i = top; i < top + rows; ++i) seen = std::max(seen, visible_length(i));
      if (in_.scorer) {
        score_additively(top, rows, keys);
      } else {
        multiply_packed({space_.queries[top], size_}, rows, {space_.panels[0], size_, kv_length_},
                        {size_, seen}, scale_, [&](int64_t i) { return weights[i]; });
      }
      for (int64_t i = 0; i < rows; ++i) softmax(weights[i], top + i, op);
      multiply_packed(weights.left(), rows, {space_.value_panels[0], kv_length_, size_},
                      {seen, size_}, 1, [&](int64_t i) { return row_in(op.out, top + i); });
    }
  }

  void backward(const ops::AttentionBackward& op) {
    Matrix& scores = space_.grad_scores;
    gather(op.grad_output, space_.grad_output);
    scores.resize(count_, kv_length_);
    space_.weights.resize(count_, kv_length_);
    multiply(space_.grad_output.left(), count_, by_position(in_.values), size_, 1,
             [&](int64_t i) { return scores[i]; });
    for (int64_t i = 0; i < count_; ++i) {
      const float* weights = weights_of(op.weights, i);
      float* row = scores[i];
      const float mean = sum_of(0, kv_length_, [&](int64_t p, auto lanes) LIMN_INLINE {
        return lanes.get(weights + p) * lanes.get(row + p);
      });
      for (int64_t p = 0; p < kv_length_; ++p) row[p] = weights[p] * (row[p] - mean);
      std::copy_n(weights, kv_length_, space_.weights[i]);
    }
    multiply(space_.weights.left_transposed(), kv_length_, space_.grad_output.right(), count_, 1,
             [&](int64_t p) { return position_in(op.grad_values, p); });
    if (in_.scorer) return score_additively_backward(op);
    multiply(scores.left(), count_, by_column(in_.keys), kv_length_, scale_,
             [&](int64_t i) { return row_in(op.grad_queries, i); });
    multiply(scores.left_transposed(), kv_length_, space_.queries.right(), count_, scale_,
             [&](int64_t p) { return position_in(op.grad_keys, p); });
  }

 private:
  /// A product's right operand, after `pack`.
  struct Panels {
    const float* data;
    int64_t depth;
    int64_t columns;
  };

  /// How much of such an operand a product uses, from its start.
  struct Extent {
    int64_t depth;
    int64_t columns;
  };

  // These return where this task's part of an op's tensor begins. The task's query `i` is one of
  // the `sharing_` heads of one of its rows.
  int64_t line_of(int64_t i) const {
    return rows_[i / sharing_] * in_.heads + head_ * sharing_ + i % sharing_;
  }
  float* row_in(const Tensor& tensor, int64_t i) const {
    return tensor.as<float>() + line_of(i) * size_;
  }
  float* weights_of(const Tensor& tensor, int64_t i) const {
    return tensor.as<float>() + line_of(i) * kv_length_;
  }
  float* position_in(const Tensor& tensor, int64_t position) const {
    return tensor.as<float>() + slot_of(position) * kv_width_ + head_ * size_;
  }

  int64_t slot_of(int64_t position) const {
    if (!in_.slots) return group_ * kv_length_ + position;
    return in_.slots.as<int32_t>()[group_ * in_.slots.columns() + position];
  }
  int64_t visible_length(int64_t i) const {
    const auto* positions = in_.causal_positions.as<int32_t>();
    return positions != nullptr ? positions[rows_[i / sharing_]] + 1 : kv_length_;
  }

  Columns by_position(const Tensor& kv) const {
    return {position_in(kv, 0), 1, kv_width_, kv_length_};
  }
  Columns by_column(const Tensor& kv) const { return {position_in(kv, 0), kv_width_, 1, size_}; }

  /// As `by_column`. A cache's slots lie anywhere, so they are first copied to `spare`.
  Columns contiguous(const Tensor& kv, Matrix& spare) const {
    if (!in_.slots) return by_column(kv);
    spare.resize(kv_length_, size_);
    for (int64_t p = 0; p < kv_length_; ++p) {
      if (slot_of(p) == ops::kNone) {
        std::fill_n(spare[p], size_, 0.0F);
      } else {
        std::copy_n(position_in(kv, p), size_, spare[p]);
      }
    }
    return spare.right();
  }

  /// Turns the scores of query `i` into its weights.
  void softmax(float* row, int64_t i, const ops::Attention& op) const {
    const int64_t seen = visible_length(i);
    for (int64_t p = 0; in_.slots && p < seen; ++p) {
      if (slot_of(p) == ops::kNone) row[p] = kLowest;
    }
    const float share = std::exp(-normalizer(row, seen, row).log_sum);
    for_each_vector(0, seen, [=](int64_t p, auto lanes) LIMN_INLINE {
      lanes.put(lanes.get(row + p) * splat(share), row + p);
    });
    std::fill(row + seen, row + kv_length_, 0.0F);
    if (op.weights) std::copy_n(row, kv_length_, weights_of(op.weights, i));
  }

  void forward_unpacked(const ops::Attention& op) {
    Matrix& weights = space_.weights;
    weights.resize(count_, kv_length_);
    for (int64_t p = 0; p < kv_length_; ++p) {
      if (slot_of(p) == ops::kNone) continue;
      const float* key = position_in(in_.keys, p);
      for (int64_t i = 0; i < count_; ++i) {
        const float* query = space_.queries[i];
        weights[i][p] = scale_ * sum_of(0, size_, [=](int64_t c, auto lanes) LIMN_INLINE {
                          return lanes.get(query + c) * lanes.get(key + c);
                        });
      }
    }
    // The queries are no longer needed, so their memory takes the sums.
    Matrix& sums = space_.queries;
    std::fill_n(sums[0], count_ * size_, 0.0F);
    for (int64_t i = 0; i < count_; ++i) softmax(weights[i], i, op);
    for (int64_t p = 0; p < kv_length_; ++p) {
      if (slot_of(p) == ops::kNone) continue;
      const float* value = position_in(in_.values, p);
      for (int64_t i = 0; i < count_; ++i) {
        for_each_vector(
            0, size_,
            [=, weight = weights[i][p], sum = sums[i]](int64_t c, auto lanes) LIMN_INLINE {
              lanes.put(hn::MulAdd(splat(weight), lanes.get(value + c), lanes.get(sum + c)),
                        sum + c);
            });
      }
    }
    for (int64_t i = 0; i < count_; ++i) std::copy_n(sums[i], size_, row_in(op.out, i));
  }

  void gather(const Tensor& from, Matrix& to) const {
    to.resize(count_, size_);
    for (int64_t i = 0; i < count_; ++i) std::copy_n(row_in(from, i), size_, to[i]);
  }

  static int64_t panel_width(int64_t columns_left) {
    return columns_left <= kLanes ? kLanes : kPanel;
  }

  static void pack(Columns right, int64_t depth, Matrix& panels) {
    panels.resize(ceil_div(right.count, kPanel) * depth, kPanel);
    for (int64_t first = 0; right.count > 0; first += kPanel, right.count -= kPanel) {
      pack_panel(
          {right.data + first * right.column_stride, right.step, right.column_stride, right.count},
          depth, panel_width(right.count), panels[0] + first * depth);
    }
  }

  /// `out(row)` is where a row of the product goes.
  template <class Out>
  void multiply(Rows left, int64_t rows, Columns right, int64_t depth, float scale,
                const Out& out) {
    pack(right, depth, space_.panels);
    multiply_packed(left, rows, {space_.panels[0], depth, right.count}, {depth, right.count}, scale,
                    out);
  }

  template <class Out>
  static void multiply_packed(Rows left, int64_t rows, Panels right, Extent used, float scale,
                              const Out& out) {
    std::array<float*, kBlockRows> targets{};
    for (int64_t top = 0; top < rows; top += kBlockRows) {
      const int64_t count = std::min<int64_t>(kBlockRows, rows - top);
      for (int64_t row = 0; row < count; ++row) targets[row] = out(top + row);
      for (int64_t first = 0; first < used.columns; first += kPanel) {
        const int64_t width = panel_width(right.columns - first);
        float sums[kBlockRows * kPanel];
        const auto multiply = width < kPanel   ? multiply_block<1>
                              : left.step == 1 ? multiply_contiguous
                                               : multiply_block<kPanelVectors>;
        multiply({left.data + top * left.row_stride, left.row_stride, left.step},
                 right.data + first * right.depth, used.depth, sums);
        for (int64_t row = 0; row < count; ++row) {
          float* to = targets[row] + first;
          for_each_vector(0, std::min(width, right.columns - first),
                          [&](int64_t c, auto lanes) LIMN_INLINE {
                            lanes.put(load(sums + row * width + c) * splat(scale), to + c);
                          });
        }
      }
    }
  }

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

  void score_additively(int64_t top, int64_t rows, const Columns& keys) {
    const auto* scorer = in_.scorer.as<float>();
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t p = 0; p < kv_length_; ++p) {
        const float* query = space_.queries[top + i];
        const float* key = keys.data + p * keys.step;
        space_.weights[i][p] = sum_of(0, size_, [&](int64_t c, auto lanes) LIMN_INLINE {
          return lanes.get(scorer + c) * fast_tanh(lanes.get(query + c) + lanes.get(key + c));
        });
      }
    }
  }

  void score_additively_backward(const ops::AttentionBackward& op) {
    const auto* scorer = in_.scorer.as<float>();
    std::fill_n(position_in(op.grad_keys, 0), kv_length_ * size_, 0.0F);
    for (int64_t i = 0; i < count_; ++i) {
      for_each_vector(0, size_, [&](int64_t c, auto lanes) LIMN_INLINE {
        const Vec query = lanes.get(space_.queries[i] + c);
        Vec grad_query = splat(0);
        Vec grad_scorer = splat(0);
        for (int64_t p = 0; p < kv_length_; ++p) {
          const Vec grad_score = splat(space_.grad_scores[i][p]);
          const Vec tanh_value = fast_tanh(query + lanes.get(position_in(in_.keys, p) + c));
          const Vec grad_sum =
              grad_score * lanes.get(scorer + c) * (splat(1) - tanh_value * tanh_value);
          float* grad_key = position_in(op.grad_keys, p) + c;
          lanes.put(lanes.get(grad_key) + grad_sum, grad_key);
          grad_query += grad_sum;
          grad_scorer += grad_score * tanh_value;
        }
        lanes.put(grad_query, row_in(op.grad_queries, i) + c);
        lanes.put(grad_scorer, row_in(op.grad_scorer, i) + c);
      });
    }
  }

  const ops::AttentionInputs& in_;
  const std::vector<int64_t>& rows_;
  int64_t sharing_;  ///< How many of the queries' heads read this head of the keys.
  int64_t count_;
  int64_t kv_length_;
  int64_t kv_width_;
  int64_t size_;  ///< The head's share of the width.
  int64_t group_;
  int64_t head_;
  float scale_;
  Workspace& space_;
};

/// Runs `work` for each head of each group. Rows without a group are zeroed in each of `by_row`.
template <class Work>
void for_each_head(const ops::AttentionInputs& in, std::initializer_list<Tensor> by_row,
                   const Work& work) {
  const int64_t rows = in.queries.shape[0];
  std::vector<std::vector<int64_t>> members(in.group_count());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t group =
        in.groups ? in.groups.as<int32_t>()[row] : row / (rows / std::ssize(members));
    if (group != ops::kNone) {
      members[group].push_back(row);
      continue;
    }
    for (const Tensor& tensor : by_row) {
      if (tensor) run(ops::Fill{.out = tensor.slice(row, 1)});
    }
  }
  std::vector<Workspace> spaces(omp_get_max_threads());
  const int64_t heads = in.kv_heads();
  for_each_task(std::ssize(members) * heads, [&](int64_t index, int thread) {
    const int64_t group = index / heads;
    work(Task(in, members[group], group, index % heads, spaces[thread]));
  });
}

}  // namespace

void attention(const ops::Attention& op) {
  for_each_head(op.in, {op.weights, op.out}, [&](Task task) { task.forward(op); });
}

void attention_backward(const ops::AttentionBackward& op) {
  for_each_head(op.in, {op.grad_queries, op.grad_scorer}, [&](Task task) { task.backward(op); });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(attention);
void run(const ops::Attention& op) { HWY_DYNAMIC_DISPATCH(attention)(op); }

HWY_EXPORT(attention_backward);
void run(const ops::AttentionBackward& op) { HWY_DYNAMIC_DISPATCH(attention_backward)(op); }

}  // namespace limn::cpu
#endif
