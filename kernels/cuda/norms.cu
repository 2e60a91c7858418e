#include <cmath>

#include "cuda/kernels.h"
#include "cuda/reduce.cuh"

namespace limn::cuda {
namespace {

template <class T>
struct ScaleBody {
  const T* in;
  const float* mean;
  const float* variance;
  const float* gain;
  const float* bias;
  const T* residual;
  T* out;
  int64_t columns;
  float epsilon;
  bool relu;
  float scale;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t c = i % columns;
    const Floats<N> means = load_or<N>(mean, c, 0);
    const Floats<N> variances = load_or<N>(variance, c, 1);
    const Floats<N> gains = load_or<N>(gain, c, 1);
    Floats<N> x = load<N>(in + i);
    Floats<N> y = load_or<N>(bias, c, 0);
    y += load_or<N>(residual, i, 0);
    for (int lane = 0; lane < N; ++lane) {
      x[lane] -= means[lane];
      if (variance != nullptr) x[lane] /= sqrtf(variances[lane] + epsilon);
      y[lane] += x[lane] * (gains[lane] * scale);
      if (relu && y[lane] < 0) y[lane] = 0;
    }
    store(out + i, y);
  }
};

template <class T>
struct FoldBody {
  const T* filter;
  const float* mean;
  const float* variance;
  const float* gain;
  const float* bias;
  T* folded_filter;
  T* folded_bias;
  int64_t each;  ///< The weights of one channel.
  float epsilon;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t k = i / each;
    const float scale = gain[k] / sqrtf(variance[k] + epsilon);
    Floats<N> w = load<N>(filter + i);
    for (int lane = 0; lane < N; ++lane) w[lane] *= scale;
    store(folded_filter + i, w);
    if (i % each == 0) folded_bias[k] = T(bias[k] - scale * mean[k]);
  }
};

/// This warp's row. It is read twice for its moments, since a Transformer's rows can have a mean
/// far above their spread.
template <int N, class T>
class NormalizedRow {
 public:
  __device__ NormalizedRow(const WarpRow& warp, const T* all, int64_t columns, float epsilon,
                           bool rms)
      : values_(all + warp.index * columns) {
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      warp.for_my_packs<N>(columns, [&](int64_t c) {
        for (const float x : load<N>(values_ + c).lanes) sum += term(x);
      });
      return warp_reduce(sum, Plus()) / static_cast<float>(columns);
    };
    if (!rms) mean_ = mean_of([](float x) { return x; });
    scale_ = 1 / sqrtf(mean_of([&](float x) { return (x - mean_) * (x - mean_); }) + epsilon);
  }

  __device__ float scale() const { return scale_; }
  __device__ Floats<N> at(int64_t c) const {
    Floats<N> x = load<N>(values_ + c);
    for (int lane = 0; lane < N; ++lane) x[lane] = (x[lane] - mean_) * scale_;
    return x;
  }

 private:
  const T* values_;
  float mean_ = 0;
  float scale_ = 0;
};

template <class T>
struct Branch {
  const T* values;
  const float* gain;
  T* sum;
};

template <int N, class T>
__global__ void layer_norm(const T* in, Branch<T> branch, const float* gain, const float* bias,
                           T* out, int64_t rows, int64_t columns, float epsilon, bool rms) {
  const WarpRow warp;
  if (warp.index >= rows) return;
  if (branch.values != nullptr) {
    // Each thread reads back only the packs that it wrote, and they are still in its cache.
    warp.for_my_packs<N>(columns, [&](int64_t c) {
      const int64_t at = warp.index * columns + c;
      const Floats<N> more = load<N>(branch.values + at);
      const Floats<N> gains = load_or<N>(branch.gain, c, 1);
      Floats<N> x = load<N>(in + at);
      for (int lane = 0; lane < N; ++lane) x[lane] += more[lane] * gains[lane];
      store(branch.sum + at, x);
    });
    in = branch.sum;
  }
  const NormalizedRow<N, T> row(warp, in, columns, epsilon, rms);
  warp.for_my_packs<N>(columns, [&](int64_t c) {
    const Floats<N> x = row.at(c);
    const Floats<N> gains = load<N>(gain + c);
    Floats<N> y = load_or<N>(bias, c, 0);
    for (int lane = 0; lane < N; ++lane) y[lane] += x[lane] * gains[lane];
    store(out + warp.index * columns + c, y);
  });
}

template <int N, class T>
__global__ void layer_norm_backward(const T* input, const float* gain, const T* grad_output,
                                    T* grad_input, T* normalized, int64_t rows, int64_t columns,
                                    float epsilon, bool rms, bool add) {
  const WarpRow warp;
  if (warp.index >= rows) return;
  const NormalizedRow<N, T> row(warp, input, columns, epsilon, rms);
  const int64_t first = warp.index * columns;
  const auto scaled = [&](int64_t c) {
    const Floats<N> gains = load<N>(gain + c);
    Floats<N> g = load<N>(grad_output + first + c);
    for (int lane = 0; lane < N; ++lane) g[lane] *= gains[lane];
    return g;
  };
  float mean = 0;
  float slope = 0;
  warp.for_my_packs<N>(columns, [&](int64_t c) {
    const Floats<N> x = row.at(c);
    const Floats<N> g = scaled(c);
    for (int lane = 0; lane < N; ++lane) {
      mean += g[lane];
      slope += g[lane] * x[lane];
    }
  });
  mean = rms ? 0 : warp_reduce(mean, Plus()) / static_cast<float>(columns);
  slope = warp_reduce(slope, Plus()) / static_cast<float>(columns);
  warp.for_my_packs<N>(columns, [&](int64_t c) {
    const Floats<N> x = row.at(c);
    Floats<N> g = scaled(c);
    for (int lane = 0; lane < N; ++lane) g[lane] = (g[lane] - mean - slope * x[lane]) * row.scale();
    store_or_add(grad_input + first + c, g, add);
    if (normalized != nullptr) store(normalized + first + c, x);
  });
}

}  // namespace

void run(LaunchContext& context, const ops::ScaleColumns& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const ScaleBody<T> body{op.in.as<T>(),
                            op.mean.as<float>(),
                            op.variance.as<float>(),
                            op.gain.as<float>(),
                            op.bias.as<float>(),
                            op.residual.as<T>(),
                            out,
                            op.out.columns(),
                            op.epsilon,
                            op.relu,
                            op.scale};
    for_each_pack(context, op.out.elements(), body.columns, body, body.in, body.mean, body.variance,
                  body.gain, body.bias, body.residual, out);
  });
}

void run(LaunchContext& context, const ops::FoldBatchNorm& op) {
  with_real(op.filter, [&](auto* filter) {
    using T = ElementOf<decltype(filter)>;
    const FoldBody<T> body{filter,
                           op.norm.mean.as<float>(),
                           op.norm.variance.as<float>(),
                           op.norm.gain.as<float>(),
                           op.bias.as<float>(),
                           op.folded_filter.as<T>(),
                           op.folded_bias.as<T>(),
                           op.filter.elements() / op.bias.elements(),
                           op.norm.epsilon};
    for_each_pack(context, op.filter.elements(), body.each, body, filter, body.folded_filter);
  });
}

void run(LaunchContext& context, const ops::LayerNorm& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const Branch<T> branch{op.branch.as<T>(), op.branch_gain.as<float>(), op.sum.as<T>()};
    const auto start = [&](auto width) {
      launch(context, layer_norm<decltype(width)::value, T>, WarpRow::blocks_for(op.in.rows()),
             kBlockSize, op.in.as<T>(), branch, op.gain.as<float>(), op.bias.as<float>(), out,
             op.in.rows(), op.in.columns(), op.epsilon, op.rms);
    };
    with_width(op.in.columns(), start, op.in.as<T>(), op.gain.as<float>(), op.bias.as<float>(), out,
               branch.values, branch.gain, branch.sum);
  });
}

void run(LaunchContext& context, const ops::LayerNormBackward& op) {
  with_real(op.input, [&](auto* input) {
    using T = ElementOf<decltype(input)>;
    const auto start = [&](auto width) {
      launch(context, layer_norm_backward<decltype(width)::value, T>,
             WarpRow::blocks_for(op.input.rows()), kBlockSize, input, op.gain.as<float>(),
             op.grad_output.as<T>(), op.grad_input.as<T>(), op.normalized.as<T>(), op.input.rows(),
             op.input.columns(), op.epsilon, op.rms, op.add);
    };
    with_width(op.input.columns(), start, input, op.gain.as<float>(), op.grad_output.as<T>(),
               op.grad_input.as<T>(), op.normalized.as<T>());
  });
}

}  // namespace limn::cuda
