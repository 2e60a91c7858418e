// The elementwise gradients between two convolutions. A feature map is large, so each op reads it
// once, and takes its sums over the pixels on the way.
#include <cmath>

#include "cuda/column_sums.cuh"
#include "cuda/kernels.h"

namespace limn::cuda {
namespace {

/// Zeroes a pack of the gradient where the ReLU's output is not positive, and returns it.
template <int N, class T>
__device__ Floats<N> mask_gradient(const T* output, T* gradient) {
  const Floats<N> y = load<N>(output);
  Floats<N> g = load<N>(gradient);
  for (int lane = 0; lane < N; ++lane) g[lane] = y[lane] > 0 ? g[lane] : 0.0F;
  store(gradient, g);
  return g;
}

template <class T>
struct ReluTerms {
  const T* output;
  T* gradient;
  int64_t columns;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    mask_gradient<N>(output + i, gradient + i);
  }

  template <int N>
  __device__ void operator()(int64_t row, int64_t column, Floats<N> (&sums)[1]) const {
    sums[0] += mask_gradient<N>(output + row * columns + column, gradient + row * columns + column);
  }
};

/// A row is one window of 2x2 pixels.
template <class T>
struct PooledReluTerms {
  const T* output;
  const T* grad_pooled;
  T* gradient;
  int64_t windows_across;
  int64_t channels;

  template <int N>
  __device__ void operator()(int64_t window, int64_t channel, Floats<N> (&sums)[1]) const {
    const int64_t line = 2 * windows_across * channels;
    const int64_t corner =
        window / windows_across * 2 * line + window % windows_across * 2 * channels + channel;
    const auto offset = [&](int pixel) { return corner + pixel / 2 * line + pixel % 2 * channels; };
    // A window without a positive pixel has no winner, and a NaN wins and passes nothing back.
    Floats<N> best{};
    int winners[N];
    for (int lane = 0; lane < N; ++lane) winners[lane] = -1;
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const Floats<N> y = load<N>(output + offset(pixel));
      for (int lane = 0; lane < N; ++lane) {
        if (y[lane] <= best[lane] || isnan(best[lane])) continue;
        best[lane] = y[lane];
        winners[lane] = isnan(y[lane]) ? -1 : pixel;
      }
    }
    const Floats<N> whole = load<N>(grad_pooled + window * channels + channel);
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      Floats<N> share;
      for (int lane = 0; lane < N; ++lane)
        share[lane] = winners[lane] == pixel ? whole[lane] : 0.0F;
      store(gradient + offset(pixel), share);
      sums[0] += share;
    }
  }
};

/// The two sums are the gain's gradient and the bias's.
template <class T>
struct BatchNormTerms {
  const T* input;
  const T* output;
  T* gradient;
  T* grad_input;
  const float* mean;
  const float* variance;
  const float* gain;
  float epsilon;
  int64_t channels;

  template <int N>
  __device__ void operator()(int64_t pixel, int64_t channel, Floats<N> (&sums)[2]) const {
    const int64_t i = pixel * channels + channel;
    const Floats<N> x = load<N>(input + i);
    Floats<N> g =
        output != nullptr ? mask_gradient<N>(output + i, gradient + i) : load<N>(gradient + i);
    sums[1] += g;
    for (int lane = 0; lane < N; ++lane) {
      g[lane] /= sqrtf(variance[channel + lane] + epsilon);
      sums[0][lane] += g[lane] * (x[lane] - mean[channel + lane]);
      g[lane] *= gain[channel + lane];
    }
    store(grad_input + i, g);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::ReluBackward& op) {
  with_real(op.gradient, [&](auto* gradient) {
    using T = ElementOf<decltype(gradient)>;
    const T* output = op.output.as<T>();
    const int64_t columns = op.output.columns();
    const std::array<ColumnTotals, 1> totals{{{op.grad_bias.as<float>(), op.add}}};
    if (op.grad_pooled) {
      const PooledReluTerms<T> terms{output, op.grad_pooled.as<T>(), gradient,
                                     op.grad_pooled.shape[2], columns};
      return sum_columns<1>(context, terms, {op.grad_pooled.rows(), columns}, totals, output,
                            terms.grad_pooled, gradient);
    }
    const ReluTerms<T> terms{output, gradient, columns};
    if (op.grad_bias)
      return sum_columns<1>(context, terms, {op.output.rows(), columns}, totals, output, gradient);
    for_each_pack(context, op.gradient.elements(), kFlat, terms, output, gradient);
  });
}

void run(LaunchContext& context, const ops::BatchNormBackward& op) {
  with_real(op.gradient, [&](auto* gradient) {
    using T = ElementOf<decltype(gradient)>;
    const BatchNormTerms<T> terms{
        op.input.as<T>(),         op.output.as<T>(),        gradient,
        op.grad_input.as<T>(),    op.norm.mean.as<float>(), op.norm.variance.as<float>(),
        op.norm.gain.as<float>(), op.norm.epsilon,          op.input.columns()};
    sum_columns<2>(context, terms, {op.input.rows(), terms.channels},
                   {{{op.grad_gain.as<float>(), op.add}, {op.grad_bias.as<float>(), op.add}}},
                   terms.input, terms.output, gradient, terms.grad_input);
  });
}

}  // namespace limn::cuda
