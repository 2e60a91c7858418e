// Attention over sentences. For so few positions, packing panels and ending rows on part of a
// vector would cost several times the products, so the operands are read in place and the scores
// padded.
#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/attention_head.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/short_attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kSide = kShortAttention;

/// A matrix as the addresses of its rows, which may lie anywhere.
using RowList = std::array<float*, kSide>;

template <class Address>
HWY_INLINE RowList list_rows(int64_t count, const Address& address) {
  RowList rows;
  for (int64_t row = 0; row < count; ++row) rows[row] = address(row);
  return rows;
}

struct Square {
  Square()
      : rows(list_rows(kSide, [&](int64_t row) { return &values[row * kSide]; })),
        columns(list_rows(kSide, [&](int64_t column) { return &values[column]; })) {}
  Square(const Square&) = delete;
  Square& operator=(const Square&) = delete;

  alignas(64) std::array<float, kSide * kSide> values{};
  RowList rows;
  RowList columns;  ///< Their elements are kSide apart.
};

struct ShortWorkspace {
  Square transposed;
  Square weights;
  Square grad_scores;
};

struct Product {
  int64_t rows;
  int64_t depth;
  int64_t columns;  ///< These are rounded up to whole vectors.
  float scale = 1;
};

template <int kRows, int kStep>
HWY_INLINE void multiply_rows(float* const* left, const RowList& right, const Product& product,
                              float* const* out) {
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    Vec sums[kRows];
    for (Vec& sum : sums) sum = splat(0);
    for (int64_t i = 0; i < product.depth; ++i) {
      const Vec factor = load(right[i] + column);
      LIMN_UNROLL
      for (int row = 0; row < kRows; ++row)
        sums[row] = hn::MulAdd(splat(left[row][i * kStep]), factor, sums[row]);
    }
    LIMN_UNROLL
    for (int row = 0; row < kRows; ++row)
      store(sums[row] * splat(product.scale), out[row] + column);
  }
}

/// out = scale left right. The elements of a row of `left` are kStep apart.
template <int kStep = 1>
HWY_NOINLINE void multiply(const RowList& left, const RowList& right, Product product,
                           const RowList& out) {
  int64_t row = 0;
  for (; row + 5 <= product.rows; row += 5)
    multiply_rows<5, kStep>(&left[row], right, product, &out[row]);
  const int64_t rest = product.rows - row;
  if (rest == 4) multiply_rows<4, kStep>(&left[row], right, product, &out[row]);
  if (rest == 3) multiply_rows<3, kStep>(&left[row], right, product, &out[row]);
  if (rest == 2) multiply_rows<2, kStep>(&left[row], right, product, &out[row]);
  if (rest == 1) multiply_rows<1, kStep>(&left[row], right, product, &out[row]);
}

class ShortTask : AttentionHead {
 public:
  ShortTask(const AttentionHead& own, ShortWorkspace& space)
      : AttentionHead(own), space_(space), longest_(length_of_group()) {}

  void forward(const ops::Attention& op) {
    const RowList& weights = space_.weights.rows;
    multiply_by_position(by_query(in.queries), by_position(in.keys), scale, weights);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t seen = visible_length(i);
      Vec largest = splat(kLowest);
      for (int64_t p = 0; p < seen; p += kLanes)
        largest = hn::Max(largest, up_to(seen - p, load(weights[i] + p), kLowest));
      largest = hn::MaxOfLanes(kFloats, largest);
      const Vec total = hn::SumOfLanes(kFloats, exponentiate(weights[i], seen, largest));
      const Vec share = splat(1) / total;
      for (int64_t p = 0; p < seen; p += kLanes)
        store(load(weights[i] + p) * share, weights[i] + p);
      if (op.statistics)
        op.statistics.as<float>()[line_of(i)] = hn::GetLane(largest) + std::log(hn::GetLane(total));
    }
    multiply(weights, by_position(in.values), {count, longest_, size}, by_query(op.out));
  }

  void backward(const ops::AttentionBackward& op) {
    const RowList queries = by_query(in.queries);
    const RowList keys = by_position(in.keys);
    const RowList grad_output = by_query(op.grad_output);
    const RowList& weights = space_.weights.rows;
    const RowList& gradients = space_.grad_scores.rows;
    multiply_by_position(queries, keys, scale, weights);
    multiply_by_position(grad_output, by_position(in.values), 1, gradients);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t seen = visible_length(i);
      exponentiate(weights[i], seen, splat(op.statistics.as<float>()[line_of(i)]));
      const Vec mean = dot(query_in(op.output, i), grad_output[i]);
      for (int64_t p = 0; p < longest_; p += kLanes) {
        const Vec gradient = load(weights[i] + p) * (load(gradients[i] + p) - mean);
        store(up_to(seen - p, gradient, 0), gradients[i] + p);
      }
    }
    multiply(gradients, keys, {count, longest_, size, scale}, by_query(op.grad_queries));
    multiply<kSide>(space_.weights.columns, grad_output, {longest_, count, size},
                    by_position(op.grad_values));
    multiply<kSide>(space_.grad_scores.columns, queries, {longest_, count, size, scale},
                    by_position(op.grad_keys));
    for (int64_t p = longest_; p < kv_length; ++p) {
      std::fill_n(position_in(op.grad_keys, p), size, 0.0F);
      std::fill_n(position_in(op.grad_values, p), size, 0.0F);
    }
  }

 private:
  int64_t length_of_group() const {
    return in.lengths ? in.lengths.as<int32_t>()[group] : kv_length;
  }

  HWY_INLINE RowList by_query(const Tensor& tensor) const {
    float* first = tensor.as<float>() + head * size;
    return list_rows(
        count, [&, stride = tensor.row_stride()](int64_t i) { return first + rows[i] * stride; });
  }
  HWY_INLINE RowList by_position(const Tensor& tensor) const {
    float* first = tensor.as<float>() + head * size;
    return list_rows(longest_, [&, stride = tensor.row_stride()](int64_t p) {
      return first + slot_of(p) * stride;
    });
  }

  /// Keeps the first `lanes` of the values, which may be all or none.
  static HWY_INLINE Vec up_to(int64_t lanes, Vec values, float rest) {
    return hn::IfThenElse(hn::Iota(kFloats, 0) < splat(static_cast<float>(lanes)), values,
                          splat(rest));
  }

  /// Every lane gets the result.
  HWY_INLINE Vec dot(const float* a, const float* b) const {
    Vec sum = splat(0);
    for (int64_t c = 0; c < size; c += kLanes) sum = hn::MulAdd(load(a + c), load(b + c), sum);
    return hn::SumOfLanes(kFloats, sum);
  }

  /// Gives each query's product with each position.
  void multiply_by_position(const RowList& queries, const RowList& positions, float factor,
                            const RowList& out) {
    // One query would not repay a transposition.
    if (count == 1) {
      for (int64_t p = 0; p < longest_; ++p)
        out[0][p] = factor * hn::GetLane(dot(queries[0], positions[p]));
      return;
    }
    for (int64_t p = 0; p < longest_; ++p) {
      float* __restrict to = space_.transposed.columns[p];
      const float* __restrict from = positions[p];
      for (int64_t first = 0; first < size; first += kRun) {
        LIMN_UNROLL
        for (int64_t c = 0; c < kRun; ++c) to[(first + c) * kSide] = from[first + c];
      }
    }
    multiply(queries, space_.transposed.rows, {count, size, longest_, factor}, out);
  }

  /// Turns the first `seen` scores into exp(score - shift), and the rest into zeros. Returns their
  /// sums by lane.
  HWY_INLINE Vec exponentiate(float* scores, int64_t seen, Vec shift) const {
    Vec sum = splat(0);
    for (int64_t p = 0; p < longest_; p += kLanes) {
      const Vec terms =
          p < seen ? up_to(seen - p, exponential(load(scores + p) - shift), 0) : splat(0);
      store(terms, scores + p);
      sum += terms;
    }
    return sum;
  }

  ShortWorkspace& space_;
  int64_t longest_;  ///< The most keys that any query sees.
};

}  // namespace

void short_attention(const ops::Attention& op) {
  for_each_head<ShortWorkspace>(op.in, {op.out, op.statistics},
                                [&](const AttentionHead& head, ShortWorkspace& space) {
                                  ShortTask(head, space).forward(op);
                                });
}

void short_attention_backward(const ops::AttentionBackward& op) {
  for_each_head<ShortWorkspace>(op.in, {op.grad_queries},
                                [&](const AttentionHead& head, ShortWorkspace& space) {
                                  ShortTask(head, space).backward(op);
                                });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

bool is_short(const ops::AttentionInputs& in) {
  if (in.kv_heads() != in.heads || in.head_size() % kRun != 0 ||
      std::max(in.head_size(), in.kv_length()) > kShortAttention)
    return false;
  for (int64_t group = 0; in.slots && group < in.group_count(); ++group) {
    const int32_t* slots = in.slots.as<int32_t>() + group * in.slots.columns();
    if (std::count(slots, slots + in.filled, ops::kNone) > 0) return false;
  }
  if (!in.groups) return in.rows_per_group() <= kShortAttention;
  std::vector<int64_t> members(in.group_count());
  const std::span groups(in.groups.as<int32_t>(), in.groups.elements());
  return std::ranges::all_of(groups, [&](int32_t group) {
    return group == ops::kNone || ++members[group] <= kShortAttention;
  });
}

HWY_EXPORT(short_attention);
void run_short(const ops::Attention& op) { HWY_DYNAMIC_DISPATCH(short_attention)(op); }

HWY_EXPORT(short_attention_backward);
void run_short(const ops::AttentionBackward& op) {
  HWY_DYNAMIC_DISPATCH(short_attention_backward)(op);
}

}  // namespace limn::cpu
#endif
