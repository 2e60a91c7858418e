// Both passes are built from four kernels: scoring each key, the softmax or its backward, a sum
// over key positions, and a sum over a group's rows. One thread computes each sum, so none needs
// atomics.
#include <cmath>

#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "cuda/sorted_rows.cuh"

namespace limn::cuda {
namespace {

/// Maps each query row to the keys that it attends to.
struct Layout {
  const int32_t* groups;
  const int32_t* causal_positions;
  const int32_t* slots;
  int64_t rows_per_group;
  int64_t kv_length;
  int64_t kv_stride;  ///< The positions between one group and the next.
  int64_t width;
  int64_t kv_width;
  int64_t heads;
  int64_t size;     ///< A head's share of the width.
  int64_t sharing;  ///< How many of the queries' heads read one of the keys'.

  explicit Layout(const ops::AttentionInputs& in)
      : groups(in.groups.as<int32_t>()),
        causal_positions(in.causal_positions.as<int32_t>()),
        slots(in.slots.as<int32_t>()),
        rows_per_group(in.queries.shape[0] / in.group_count()),
        kv_length(in.kv_length()),
        kv_stride((in.slots ? in.slots : in.keys).shape[1]),
        width(in.queries.shape[1]),
        kv_width(in.keys.columns()),
        heads(in.heads),
        size(in.head_size()),
        sharing(width / kv_width) {}

  __device__ int64_t group_of(int64_t row) const {
    return groups != nullptr ? groups[row] : row / rows_per_group;
  }
  __device__ int64_t visible_length(int64_t row) const {
    if (group_of(row) == ops::kNone) return 0;
    return causal_positions != nullptr ? causal_positions[row] + 1 : kv_length;
  }
  /// The row of the keys and the values that holds a position, or kNone.
  __device__ int64_t slot_of(int64_t row, int64_t position) const {
    const int64_t index = group_of(row) * kv_stride + position;
    return slots != nullptr ? slots[index] : index;
  }
  /// The column of the keys and the values that a column of the queries reads.
  __device__ int64_t kv_column(int64_t column) const {
    return column / size / sharing * size + column % size;
  }
  __device__ int64_t weight_at(int64_t row, int64_t position, int64_t column) const {
    return (row * heads + column / size) * kv_length + position;
  }
};

/// Each thread computes one score. Positions after the visible ones get 0.
template <int N, class T>
struct ScoreBody {
  Layout layout;
  const T* by_row;
  const T* by_position;
  const float* scorer;
  float scale;
  float* scores;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t position = i % layout.kv_length;
    const int64_t row = i / layout.kv_length / layout.heads;
    const int64_t first = i / layout.kv_length % layout.heads * layout.size;
    float sum = 0;
    if (position < layout.visible_length(row)) {
      const int64_t slot = layout.slot_of(row, position);
      if (slot == ops::kNone) {
        scores[i] = -INFINITY;
        return;
      }
      const T* kv = by_position + slot * layout.kv_width + layout.kv_column(first);
      for (int64_t c = first; c < first + layout.size; c += N) {
        const Floats<N> a = load<N>(by_row + row * layout.width + c);
        const Floats<N> b = load<N>(kv + (c - first));
        for (int lane = 0; lane < N; ++lane) {
          sum +=
              scorer != nullptr ? scorer[c + lane] * tanhf(a[lane] + b[lane]) : a[lane] * b[lane];
        }
      }
    }
    scores[i] = sum * scale;
  }
};

__global__ void softmax(Layout layout, float* weights, int64_t lines) {
  const WarpRow warp;
  if (warp.index >= lines) return;
  const int64_t seen = layout.visible_length(warp.index / layout.heads);
  float* line = weights + warp.index * layout.kv_length;
  float largest = -INFINITY;
  warp.for_my_packs<1>(seen, [&](int64_t p) { largest = fmaxf(largest, line[p]); });
  largest = warp_reduce(largest, Larger());
  float sum = 0;
  warp.for_my_packs<1>(seen, [&](int64_t p) { sum += line[p] = expf(line[p] - largest); });
  sum = warp_reduce(sum, Plus());
  warp.for_my_packs<1>(seen, [&](int64_t p) { line[p] /= sum; });
}

__global__ void softmax_backward(const float* weights, float* gradient, int64_t lines,
                                 int64_t kv_length, float scale) {
  const WarpRow warp;
  if (warp.index >= lines) return;
  weights += warp.index * kv_length;
  gradient += warp.index * kv_length;
  float mean = 0;
  warp.for_my_packs<1>(kv_length, [&](int64_t p) { mean += weights[p] * gradient[p]; });
  mean = warp_reduce(mean, Plus());
  warp.for_my_packs<1>(kv_length,
                       [&](int64_t p) { gradient[p] = scale * weights[p] * (gradient[p] - mean); });
}

// A term is what one query row and one key position add to a sum, before weighting. Its `at`
// receives their indices in a tensor shaped like the queries and in one shaped like the keys.

template <class T>
struct OfPosition {
  const T* kv;

  template <int N>
  __device__ Floats<N> at(int64_t /*in_rows*/, int64_t in_kv, int64_t /*column*/) const {
    return load<N>(kv + in_kv);
  }
};

template <class T>
struct OfRow {
  const T* rows;

  template <int N>
  __device__ Floats<N> at(int64_t in_rows, int64_t /*in_kv*/, int64_t /*column*/) const {
    return load<N>(rows + in_rows);
  }
};

/// The derivative of the additive score: with respect to the query or the key if `scorer` is given,
/// and otherwise with respect to the scorer.
template <class T>
struct Slope {
  const T* queries;
  const T* keys;
  const float* scorer;

  template <int N>
  __device__ Floats<N> at(int64_t in_rows, int64_t in_kv, int64_t column) const {
    Floats<N> x = load<N>(queries + in_rows);
    x += load<N>(keys + in_kv);
    for (int lane = 0; lane < N; ++lane) {
      x[lane] = tanhf(x[lane]);
      if (scorer != nullptr) x[lane] = scorer[column + lane] * (1 - x[lane] * x[lane]);
    }
    return x;
  }
};

/// Computes each query row's weighted sum over its key positions.
template <class Term, class Out>
struct MixBody {
  Layout layout;
  const float* weights;
  Term term;
  Out* out;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t row = i / layout.width;
    const int64_t column = i % layout.width;
    const int64_t seen = layout.visible_length(row);
    const int64_t kv_column = layout.kv_column(column);
    const float* line = weights + layout.weight_at(row, 0, column);
    Floats<N> sums{};
    for (int64_t position = 0; position < seen; ++position) {
      const int64_t slot = layout.slot_of(row, position);
      if (slot == ops::kNone) continue;
      const Floats<N> x = term.template at<N>(i, slot * layout.kv_width + kv_column, column);
      for (int lane = 0; lane < N; ++lane) sums[lane] += line[position] * x[lane];
    }
    store(out + i, sums);
  }
};

/// Computes each key position's weighted sum over the query rows of its group, and over the query
/// heads that read it.
template <class Term, class Out>
struct CollectBody {
  Layout layout;
  SortedRows sorted;  ///< Unused if the groups take equal runs of rows.
  const float* weights;
  Term term;
  Out* out;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t group = i / layout.kv_width / layout.kv_length;
    const int64_t position = i / layout.kv_width % layout.kv_length;
    const int64_t first_head = i % layout.kv_width / layout.size * layout.sharing;
    const bool listed = layout.groups != nullptr;
    const int64_t begin = listed ? sorted.lower_bound(0, group) : group * layout.rows_per_group;
    const int64_t end =
        listed ? sorted.lower_bound(begin, group + 1) : begin + layout.rows_per_group;
    Floats<N> sums{};
    for (int64_t head = first_head; head < first_head + layout.sharing; ++head) {
      const int64_t column = head * layout.size + i % layout.size;
      const float* line = weights + layout.weight_at(0, position, column);
      for (int64_t member = begin; member < end; ++member) {
        const int64_t row = listed ? sorted.entries[member].row : member;
        const float weight = line[row * layout.heads * layout.kv_length];
        const Floats<N> x = term.template at<N>(row * layout.width + column, i, column);
        for (int lane = 0; lane < N; ++lane) sums[lane] += weight * x[lane];
      }
    }
    store(out + i, sums);
  }
};

template <class T>
class Steps {
 public:
  Steps(LaunchContext& context, const ops::AttentionInputs& in)
      : context_(context), in_(in), layout_(in) {}

  void forward(const ops::Attention& op) const {
    const Shape shape = op.weights_shape();
    const Tensor weights =
        op.weights ? op.weights
                   : Tensor{context_.scratch<float>(shape.elements()), DType::kFloat32, shape};
    score(in_.queries, in_.keys, in_.scorer, scale(), weights);
    launch(context_, softmax, WarpRow::blocks_for(weights.rows()), kBlockSize, layout_,
           weights.as<float>(), weights.rows());
    mix(weights, OfPosition<T>{in_.values.as<T>()}, op.out.as<T>(), in_.values.as<T>());
  }

  void backward(const ops::AttentionBackward& op) const {
    const T* queries = in_.queries.as<T>();
    const T* keys = in_.keys.as<T>();
    const Tensor& scores = op.grad_scores;
    score(op.grad_output, in_.values, {}, 1, scores);
    launch(context_, softmax_backward, WarpRow::blocks_for(scores.rows()), kBlockSize,
           op.weights.as<float>(), scores.as<float>(), scores.rows(), layout_.kv_length, scale());

    const SortedRows sorted = in_.groups ? sort_rows(context_, in_.groups) : SortedRows{};
    collect(sorted, op.weights, OfRow<T>{op.grad_output.as<T>()}, op.grad_values,
            op.grad_output.as<T>());
    if (!in_.scorer) {
      mix(scores, OfPosition<T>{keys}, op.grad_queries.as<T>(), keys);
      return collect(sorted, scores, OfRow<T>{queries}, op.grad_keys, queries);
    }
    const Slope<T> slope{queries, keys, in_.scorer.as<float>()};
    mix(scores, slope, op.grad_queries.as<T>(), queries, keys);
    mix(scores, Slope<T>{queries, keys, nullptr}, op.grad_scorer.as<float>(), queries, keys);
    collect(sorted, scores, slope, op.grad_keys, queries, keys);
  }

 private:
  float scale() const { return in_.scorer ? 1 : 1 / std::sqrt(static_cast<float>(layout_.size)); }

  void score(const Tensor& by_row, const Tensor& by_position, const Tensor& scorer, float factor,
             const Tensor& scores) const {
    const auto start = [&](auto width) {
      for_each(
          context_, Width<1>(), scores.elements(),
          ScoreBody<decltype(width)::value, T>{layout_, by_row.as<T>(), by_position.as<T>(),
                                               scorer.as<float>(), factor, scores.as<float>()});
    };
    with_width(layout_.size, start, by_row.as<T>(), by_position.as<T>());
  }

  /// `read` lists the pointers that the term loads from, whose alignment limits the pack width.
  template <class Term, class Out, class... Read>
  void mix(const Tensor& weights, const Term& term, Out* out, const Read*... read) const {
    for_each_pack(context_, in_.queries.elements(), layout_.size,
                  MixBody<Term, Out>{layout_, weights.as<float>(), term, out}, out, read...);
  }

  template <class Term, class... Read>
  void collect(SortedRows sorted, const Tensor& weights, const Term& term, const Tensor& out,
               const Read*... read) const {
    for_each_pack(context_, out.elements(), layout_.size,
                  CollectBody<Term, T>{layout_, sorted, weights.as<float>(), term, out.as<T>()},
                  out.as<T>(), read...);
  }

  LaunchContext& context_;
  const ops::AttentionInputs& in_;
  Layout layout_;
};

}  // namespace

void run(LaunchContext& context, const ops::Attention& op) {
  with_real(op.out,
            [&](auto* out) { Steps<ElementOf<decltype(out)>>(context, op.in).forward(op); });
}

void run(LaunchContext& context, const ops::AttentionBackward& op) {
  with_real(op.grad_output, [&](auto* gradient) {
    Steps<ElementOf<decltype(gradient)>>(context, op.in).backward(op);
  });
}

}  // namespace limn::cuda
