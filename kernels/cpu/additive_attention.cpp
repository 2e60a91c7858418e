#include <algorithm>
#include <cmath>

#include "cpu/attention_head.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/additive_attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// One query, and the first cell of its group.
struct Query {
  const float* query;
  const float* keys;
  const float* values;
};

/// Calls `work(row, query)`. Rows without a group are zeroed in `by_cell` and `by_column`.
template <class Work>
void for_each_query(const ops::AdditiveAttentionInputs& in, const Tensor& by_cell,
                    const Tensor& by_column, const Work& work) {
  for_each_index(in.queries.rows(), in.queries.elements() * in.cells(), [&](int64_t row) {
    const int64_t group = in.groups.as<int32_t>()[row];
    if (group != ops::kNone) {
      const int64_t first = group * in.cells();
      return work(row,
                  Query{row_of(in.queries, row), row_of(in.keys, first), row_of(in.values, first)});
    }
    std::fill_n(row_of(by_cell, row), by_cell.columns(), 0.0F);
    std::fill_n(row_of(by_column, row), by_column.columns(), 0.0F);
  });
}

}  // namespace

void additive_attention(const ops::AdditiveAttention& op) {
  const int64_t cells = op.in.cells();
  const int64_t width = op.in.queries.columns();
  const auto* scorer = op.in.scorer.as<float>();
  for_each_query(op.in, op.weights, op.out, [&](int64_t row, Query own) {
    float* weights = row_of(op.weights, row);
    for (int64_t cell = 0; cell < cells; ++cell) {
      weights[cell] =
          sum_of(0, width, [=, key = own.keys + cell * width](int64_t c, auto lanes) LIMN_INLINE {
            return lanes.get(scorer + c) * fast_tanh(lanes.get(own.query + c) + lanes.get(key + c));
          });
    }
    const float share = std::exp(-normalizer(weights, cells, weights).log_sum);
    for (int64_t cell = 0; cell < cells; ++cell) weights[cell] *= share;
    for_each_vector(0, width, [=, out = row_of(op.out, row)](int64_t c, auto lanes) LIMN_INLINE {
      Vec sum = splat(0);
      for (int64_t cell = 0; cell < cells; ++cell)
        sum = hn::MulAdd(splat(weights[cell]), lanes.get(own.values + cell * width + c), sum);
      lanes.put(sum, out + c);
    });
  });
}

void additive_attention_backward(const ops::AdditiveAttentionBackward& op) {
  const int64_t cells = op.in.cells();
  const int64_t width = op.in.queries.columns();
  const auto* scorer = op.in.scorer.as<float>();
  for_each_query(op.in, op.grad_scores, op.grad_queries, [&](int64_t row, Query own) {
    const float* weights = row_of(op.weights, row);
    const float* gradient = row_of(op.grad_output, row);
    float* scores = row_of(op.grad_scores, row);
    float mean = 0;
    for (int64_t cell = 0; cell < cells; ++cell) {
      scores[cell] = sum_of(
          0, width, [=, value = own.values + cell * width](int64_t c, auto lanes) LIMN_INLINE {
            return lanes.get(gradient + c) * lanes.get(value + c);
          });
      mean += weights[cell] * scores[cell];
    }
    for (int64_t cell = 0; cell < cells; ++cell)
      scores[cell] = weights[cell] * (scores[cell] - mean);
    for_each_vector(0, width,
                    [=, out = row_of(op.grad_queries, row)](int64_t c, auto lanes) LIMN_INLINE {
                      const Vec query = lanes.get(own.query + c);
                      Vec sum = splat(0);
                      for (int64_t cell = 0; cell < cells; ++cell) {
                        const Vec y = fast_tanh(query + lanes.get(own.keys + cell * width + c));
                        sum = hn::MulAdd(splat(scores[cell]), hn::NegMulAdd(y, y, splat(1)), sum);
                      }
                      lanes.put(sum * lanes.get(scorer + c), out + c);
                    });
  });
}

void additive_attention_backward_keys(const ops::AdditiveAttentionBackwardKeys& op) {
  const ops::AdditiveAttentionInputs& in = op.in;
  const int64_t cells = in.cells();
  const int64_t width = in.queries.columns();
  const auto members = rows_by_group(in.groups, in.queries.rows(), in.keys.shape[0]);
  for_each_index(in.keys.rows(), in.queries.elements() * cells, [&](int64_t index) {
    const float* key = row_of(in.keys, index);
    float* grad_key = row_of(op.grad_keys, index);
    float* grad_value = row_of(op.grad_values, index);
    float* grad_scorer = row_of(op.grad_scorer, index);
    for (float* sums : {grad_key, grad_value, grad_scorer}) std::fill_n(sums, width, 0.0F);
    for (const int64_t row : members[index / cells]) {
      const float* query = row_of(in.queries, row);
      const float* gradient = row_of(op.grad_output, row);
      const float weight = row_of(op.weights, row)[index % cells];
      const float score = row_of(op.grad_scores, row)[index % cells];
      for_each_vector(0, width, [=](int64_t c, auto lanes) LIMN_INLINE {
        const auto add = [&](float factor, Vec term, float* sums) LIMN_INLINE {
          lanes.put(hn::MulAdd(splat(factor), term, lanes.get(sums + c)), sums + c);
        };
        const Vec y = fast_tanh(lanes.get(query + c) + lanes.get(key + c));
        add(score, hn::NegMulAdd(y, y, splat(1)), grad_key);
        add(score, y, grad_scorer);
        add(weight, lanes.get(gradient + c), grad_value);
      });
    }
    for (int64_t c = 0; c < width; ++c) grad_key[c] *= in.scorer.as<float>()[c];
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(additive_attention);
void run(const ops::AdditiveAttention& op) { HWY_DYNAMIC_DISPATCH(additive_attention)(op); }

HWY_EXPORT(additive_attention_backward);
void run(const ops::AdditiveAttentionBackward& op) {
  HWY_DYNAMIC_DISPATCH(additive_attention_backward)(op);
}

HWY_EXPORT(additive_attention_backward_keys);
void run(const ops::AdditiveAttentionBackwardKeys& op) {
  HWY_DYNAMIC_DISPATCH(additive_attention_backward_keys)(op);
}

}  // namespace limn::cpu
#endif
