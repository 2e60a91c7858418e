// A sum over a line takes two stages: each frame's, and then the line's. A thread has one channel,
// so neighbouring threads read neighbouring addresses.
#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "math/line_sums.h"

namespace limn::cuda {
namespace {

using BlockSum = ops::NormalizeAndPoolBackward;

/// How one channel of one line is normalised and activated.
struct LineChannel {
  float mean;
  float inverse_deviation;
  float gain;
  float bias;
  float slope;

  __device__ float normalized(float x) const { return (x - mean) * inverse_deviation; }
  __device__ float scaled(float x) const { return normalized(x) * gain + bias; }
};

struct PoolWinner {
  int64_t index;
  float value;  ///< Before the activation.
};

template <class T>
struct BlockView {
  const T* map;
  const int32_t* spans;
  const int32_t* owners;
  const float* gain;
  const float* bias;
  const float* slopes;
  const float* moments;
  float slope;
  int64_t height;
  int64_t channels;
  int64_t frame_columns;
  int64_t pool_columns;
  int64_t pool_rows;

  __device__ LineChannel channel(int64_t line, int64_t c) const {
    const float leak = slopes != nullptr ? slopes[c] : slope;
    if (gain == nullptr) return {0, 1, 1, bias[c], leak};
    const float* own = moments + 2 * line * channels + c;
    return {own[0], own[channels], gain[c], bias[c], leak};
  }
  __device__ int64_t pooled_index(int64_t column, int64_t row, int64_t c) const {
    return (column * (height / pool_rows) + row) * channels + c;
  }
  /// `column` and `row` are the window's.
  __device__ PoolWinner winner(const LineChannel& how, int64_t column, int64_t row,
                               int64_t c) const {
    PoolWinner best{-1, 0};
    for (int64_t x = column * pool_columns; x < (column + 1) * pool_columns; ++x) {
      for (int64_t y = row * pool_rows; y < (row + 1) * pool_rows; ++y) {
        const int64_t index = (x * height + y) * channels + c;
        const float value = how.scaled(static_cast<float>(map[index]));
        if (best.index < 0 || value > best.value || value != value) best = {index, value};
      }
    }
    return best;
  }
};

template <class T>
BlockView<T> view_of(const ops::LineBlock& in, const T* map) {
  return {map,
          in.strip.spans.as<int32_t>(),
          in.strip.owners.as<int32_t>(),
          in.gain.as<float>(),
          in.bias.as<float>(),
          in.slopes.as<float>(),
          in.moments.as<float>(),
          in.slope,
          in.map.shape[2],
          in.map.shape[3],
          in.frame_columns(),
          in.pool_columns,
          in.pool_rows};
}

template <class T>
struct FrameMomentsBody {
  BlockView<T> in;
  float* partials;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t frame = i / in.channels;
    if (in.owners[frame] == ops::kNone) return;
    const int64_t pixels = in.frame_columns * in.height;
    const T* values = in.map + frame * pixels * in.channels + i % in.channels;
    // Measured from the first value, the squares do not cancel.
    const auto origin = static_cast<float>(values[0]);
    float sum = 0;
    float squares = 0;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const float offset = static_cast<float>(values[pixel * in.channels]) - origin;
      sum += offset;
      squares += offset * offset;
    }
    const float mean = sum / static_cast<float>(pixels);
    partials[i + frame * in.channels] = origin + mean;
    partials[i + (frame + 1) * in.channels] = squares / static_cast<float>(pixels) - mean * mean;
  }
};

struct LineMomentsBody {
  const float* partials;
  const int32_t* spans;
  float* moments;
  int64_t channels;
  float epsilon;

  __device__ void operator()(Width<1>, int64_t i) const {
    math::join_moments(partials, spans, channels, epsilon, i, moments);
  }
};

template <class T>
struct BlockOutputBody {
  BlockView<T> in;
  T* out;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t rows = in.height / in.pool_rows;
    const int64_t column = i / in.channels / rows;
    const int64_t line = in.owners[column * in.pool_columns / in.frame_columns];
    float value = 0;
    if (line != ops::kNone) {
      const LineChannel how = in.channel(line, i % in.channels);
      value = in.winner(how, column, i / in.channels % rows, i % in.channels).value;
      if (value <= 0) value *= how.slope;
    }
    out[i] = T(value);
  }
};

template <class T>
struct FrameSumsBody {
  BlockView<T> in;
  const T* grad_output;
  float* partials;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t frame = i / in.channels;
    const int64_t c = i % in.channels;
    if (in.owners[frame] == ops::kNone) return;
    const LineChannel how = in.channel(in.owners[frame], c);
    const int64_t columns = in.frame_columns / in.pool_columns;
    float sums[BlockSum::kSums]{};
    for (int64_t column = frame * columns; column < (frame + 1) * columns; ++column) {
      for (int64_t row = 0; row < in.height / in.pool_rows; ++row) {
        const PoolWinner best = in.winner(how, column, row, c);
        auto gradient = static_cast<float>(grad_output[in.pooled_index(column, row, c)]);
        if (best.value <= 0) {
          sums[BlockSum::kSlope] += gradient * best.value;
          gradient *= how.slope;
        }
        sums[BlockSum::kBias] += gradient;
        sums[BlockSum::kGain] += gradient * how.normalized(static_cast<float>(in.map[best.index]));
      }
    }
    for (int sum = 0; sum < BlockSum::kSums; ++sum)
      partials[(frame * BlockSum::kSums + sum) * in.channels + c] = sums[sum];
  }
};

struct LineSumsBody {
  const float* partials;
  const int32_t* spans;
  float* sums;
  int64_t size;

  __device__ void operator()(Width<1>, int64_t i) const {
    sums[i] = math::line_partials(partials, spans, size, i).sum();
  }
};

template <class T>
struct MapGradientBody {
  BlockView<T> in;
  const T* grad_output;
  const float* sums;
  T* grad_map;

  __device__ float gradient_at(int64_t i, int64_t line) const {
    const int64_t c = i % in.channels;
    const int64_t row = i / in.channels % in.height / in.pool_rows;
    const int64_t column = i / in.channels / in.height / in.pool_columns;
    const LineChannel how = in.channel(line, c);
    float gradient = 0;
    if (row < in.height / in.pool_rows) {
      if (const PoolWinner best = in.winner(how, column, row, c); best.index == i) {
        gradient = static_cast<float>(grad_output[in.pooled_index(column, row, c)]);
        if (best.value <= 0) gradient *= how.slope;
      }
    }
    if (in.gain == nullptr) return gradient;
    const float* own = sums + line * BlockSum::kSums * in.channels + c;
    const float pull =
        own[BlockSum::kBias * in.channels] +
        own[BlockSum::kGain * in.channels] * how.normalized(static_cast<float>(in.map[i]));
    const auto pixels = static_cast<float>(in.spans[2 * line + 1] * in.frame_columns * in.height);
    return (gradient - pull / pixels) * how.gain * how.inverse_deviation;
  }

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t line = in.owners[i / (in.frame_columns * in.height * in.channels)];
    grad_map[i] = T(line == ops::kNone ? 0.0F : gradient_at(i, line));
  }
};

}  // namespace

void run(LaunchContext& context, const ops::NormalizeAndPool& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const BlockView<T> in = view_of(op.in, op.in.map.as<T>());
    if (op.in.gain) {
      for_each(context, Width<1>(), op.in.strip.frames() * in.channels,
               FrameMomentsBody<T>{in, op.partials.as<float>()});
      for_each(context, Width<1>(), op.in.strip.lines() * in.channels,
               LineMomentsBody{op.partials.as<float>(), in.spans, op.in.moments.as<float>(),
                               in.channels, op.in.epsilon});
    }
    for_each(context, Width<1>(), op.out.elements(), BlockOutputBody<T>{in, out});
  });
}

void run(LaunchContext& context, const ops::NormalizeAndPoolBackward& op) {
  with_real(op.grad_map, [&](auto* grad_map) {
    using T = ElementOf<decltype(grad_map)>;
    const BlockView<T> in = view_of(op.in, op.in.map.as<T>());
    for_each(context, Width<1>(), op.in.strip.frames() * in.channels,
             FrameSumsBody<T>{in, op.grad_output.as<T>(), op.partials.as<float>()});
    for_each(context, Width<1>(), op.sums.elements(),
             LineSumsBody{op.partials.as<float>(), in.spans, op.sums.as<float>(),
                          BlockSum::kSums * in.channels});
    for_each(context, Width<1>(), op.grad_map.elements(),
             MapGradientBody<T>{in, op.grad_output.as<T>(), op.sums.as<float>(), grad_map});
  });
}

}  // namespace limn::cuda
