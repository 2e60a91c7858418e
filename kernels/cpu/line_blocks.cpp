// The first maps of a line reader are far larger than the cache, so each op reads them only twice:
// once for each frame's sums, and once for the result.
#include "cpu/kernels.h"
#include "math/line_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/line_blocks.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

using Backward = ops::NormalizeAndPoolBackward;

/// One vector of channels in one frame. An offset counts floats from its first pixel.
template <class Lanes>
struct FrameVector {
  HWY_INLINE FrameVector(const ops::LineBlock& in, int64_t frame, int64_t line, int64_t c, Lanes l)
      : lanes(l),
        channels(in.map.shape[3]),
        height(in.map.shape[2]),
        columns(in.frame_columns()),
        pool_columns(in.pool_columns),
        pool_rows(in.pool_rows),
        first(frame * columns * height * channels + c),
        first_pooled(frame * (columns / pool_columns) * (height / pool_rows) * channels + c),
        map(in.map.as<float>() + first),
        mean(in.gain ? l.get(row_of(in.moments, 2 * line) + c) : splat(0)),
        inverse_deviation(in.gain ? l.get(row_of(in.moments, 2 * line + 1) + c) : splat(1)),
        scale(in.gain ? inverse_deviation * l.get(in.gain.as<float>() + c) : splat(1)),
        bias(l.get(in.bias.as<float>() + c)),
        slope(in.slopes ? l.get(in.slopes.as<float>() + c) : splat(in.slope)) {}

  HWY_INLINE Vec centred(int64_t offset) const { return lanes.get(map + offset) - mean; }
  HWY_INLINE Vec scaled(Vec x) const { return hn::MulAdd(x, scale, bias); }
  HWY_INLINE Vec leaked(Vec y, Vec value) const {
    return hn::IfThenElse(y > splat(0), value, value * slope);
  }

  /// Calls `visit(offset, index)` with each window's first pixel, and its place in the pooled map.
  template <class Visit>
  HWY_INLINE void for_each_window(const Visit& visit) const {
    int64_t index = first_pooled;
    for (int64_t x = 0; x < columns; x += pool_columns) {
      for (int64_t y = 0; y + pool_rows <= height; y += pool_rows, index += channels)
        visit((x * height + y) * channels, index);
    }
  }
  template <class Visit>
  HWY_INLINE void for_each_in(int64_t window, const Visit& visit) const {
    if (pool_columns == 2 && pool_rows == 2) {
      visit(window);
      visit(window + channels);
      visit(window + height * channels);
      return visit(window + (height + 1) * channels);
    }
    for (int64_t x = 0; x < pool_columns; ++x) {
      for (int64_t y = 0; y < pool_rows; ++y) visit(window + (x * height + y) * channels);
    }
  }

  /// Returns the centred value of the window's winner.
  HWY_INLINE Vec winner(int64_t window) const {
    Vec best = centred(window);
    Vec largest = scaled(best);
    for_each_in(window, [&](int64_t offset) LIMN_INLINE {
      const Vec x = centred(offset);
      const Vec y = scaled(x);
      const auto wins = hn::Or(y > largest, hn::IsNaN(y));
      best = hn::IfThenElse(wins, x, best);
      largest = hn::IfThenElse(wins, y, largest);
    });
    return best;
  }

  Lanes lanes;
  int64_t channels;
  int64_t height;
  int64_t columns;
  int64_t pool_columns;
  int64_t pool_rows;
  int64_t first;
  int64_t first_pooled;
  const float* map;
  Vec mean;
  Vec inverse_deviation;
  Vec scale;
  Vec bias;
  Vec slope;
};

/// Calls `body(frame, line, c, lanes)` for each frame of a line, and zeroes the others in `out`.
template <class Body>
void for_each_frame(const ops::LineBlock& in, const Tensor& out, const Body& body) {
  const int64_t size = out.elements() / in.strip.frames();
  for_each_index(in.strip.frames(), in.map.elements(), [&](int64_t frame) {
    const int64_t line = in.strip.owners.as<int32_t>()[frame];
    if (line == ops::kNone) {
      std::fill_n(out.as<float>() + frame * size, size, 0.0F);
      return;
    }
    for_each_vector(0, in.map.shape[3],
                    [&](int64_t c, auto lanes) LIMN_INLINE { body(frame, line, c, lanes); });
  });
}

void measure_lines(const ops::NormalizeAndPool& op) {
  const ops::LineBlock& in = op.in;
  const int64_t channels = in.map.shape[3];
  const int64_t pixels = in.frame_columns() * in.map.shape[2];
  for_each_frame(in, op.partials, [&](int64_t frame, int64_t, int64_t c, auto lanes) LIMN_INLINE {
    const float* values = row_of(in.map, frame * pixels) + c;
    // Measured from the first value, the squares do not cancel.
    const Vec origin = lanes.get(values);
    Vec sum = splat(0);
    Vec squares = splat(0);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const Vec offset = lanes.get(values + pixel * channels) - origin;
      sum += offset;
      squares = hn::MulAdd(offset, offset, squares);
    }
    const Vec count = splat(static_cast<float>(pixels));
    const Vec mean = sum / count;
    lanes.put(origin + mean, row_of(op.partials, 2 * frame) + c);
    lanes.put(squares / count - mean * mean, row_of(op.partials, 2 * frame + 1) + c);
  });
  for_each_index(in.strip.lines() * channels, op.partials.elements(), [&](int64_t index) {
    math::join_moments(op.partials.as<float>(), in.strip.spans.as<int32_t>(), channels, in.epsilon,
                       index, in.moments.as<float>());
  });
}

void sum_lines(const Backward& op) {
  const auto* grad_output = op.grad_output.as<float>();
  for_each_frame(
      op.in, op.partials, [&](int64_t frame, int64_t line, int64_t c, auto lanes) LIMN_INLINE {
        const FrameVector<decltype(lanes)> own(op.in, frame, line, c, lanes);
        Vec of_bias = splat(0);
        Vec of_gain = splat(0);
        Vec of_slope = splat(0);
        own.for_each_window([&](int64_t window, int64_t index) LIMN_INLINE {
          const Vec x = own.winner(window);
          const Vec y = own.scaled(x);
          const Vec gradient = lanes.get(grad_output + index);
          of_bias += own.leaked(y, gradient);
          of_gain = hn::MulAdd(own.leaked(y, gradient), x, of_gain);
          of_slope = hn::MulAdd(gradient, hn::IfThenZeroElse(y > splat(0), y), of_slope);
        });
        const int64_t row = frame * Backward::kSums;
        lanes.put(of_bias, row_of(op.partials, row + Backward::kBias) + c);
        lanes.put(of_gain * own.inverse_deviation, row_of(op.partials, row + Backward::kGain) + c);
        lanes.put(of_slope, row_of(op.partials, row + Backward::kSlope) + c);
      });
  const int64_t size = Backward::kSums * op.sums.columns();
  for_each_index(op.sums.elements(), op.partials.elements(), [&](int64_t index) {
    op.sums.as<float>()[index] =
        math::line_partials(op.partials.as<float>(), op.in.strip.spans.as<int32_t>(), size, index)
            .sum();
  });
}

}  // namespace

void normalize_and_pool(const ops::NormalizeAndPool& op) {
  if (op.in.gain) measure_lines(op);
  auto* out = op.out.as<float>();
  for_each_frame(op.in, op.out,
                 [&](int64_t frame, int64_t line, int64_t c, auto lanes) LIMN_INLINE {
                   const FrameVector<decltype(lanes)> own(op.in, frame, line, c, lanes);
                   own.for_each_window([&](int64_t window, int64_t index) LIMN_INLINE {
                     const Vec y = own.scaled(own.winner(window));
                     lanes.put(own.leaked(y, y), out + index);
                   });
                 });
}

void normalize_and_pool_backward(const Backward& op) {
  sum_lines(op);
  const auto* grad_output = op.grad_output.as<float>();
  for_each_frame(
      op.in, op.grad_map, [&](int64_t frame, int64_t line, int64_t c, auto lanes) LIMN_INLINE {
        const FrameVector<decltype(lanes)> own(op.in, frame, line, c, lanes);
        float* grad_map = op.grad_map.as<float>() + own.first;
        // Through the line's moments, every pixel has a gradient that is linear in its value.
        const int64_t pixels =
            op.in.strip.spans.as<int32_t>()[2 * line + 1] * own.columns * own.height;
        const Vec share = own.scale * splat(op.in.gain ? -1 / static_cast<float>(pixels) : 0);
        const float* sums = row_of(op.sums, line * Backward::kSums) + c;
        const Vec level = share * lanes.get(sums + Backward::kBias * own.channels);
        const Vec tilt =
            share * own.inverse_deviation * lanes.get(sums + Backward::kGain * own.channels);

        own.for_each_window([&](int64_t window, int64_t index) LIMN_INLINE {
          const Vec best = own.winner(window);
          Vec unclaimed = own.leaked(own.scaled(best), lanes.get(grad_output + index)) * own.scale;
          own.for_each_in(window, [&](int64_t offset) LIMN_INLINE {
            const Vec x = own.centred(offset);
            lanes.put(hn::MulAdd(x, tilt, level) + hn::IfThenElseZero(x == best, unclaimed),
                      grad_map + offset);
            unclaimed = hn::IfThenZeroElse(x == best, unclaimed);
          });
        });
        for (int64_t x = 0; x < own.columns; ++x) {
          for (int64_t y = own.height - own.height % own.pool_rows; y < own.height; ++y) {
            const int64_t offset = (x * own.height + y) * own.channels;
            lanes.put(hn::MulAdd(own.centred(offset), tilt, level), grad_map + offset);
          }
        }
      });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(normalize_and_pool);
void run(const ops::NormalizeAndPool& op) { HWY_DYNAMIC_DISPATCH(normalize_and_pool)(op); }

HWY_EXPORT(normalize_and_pool_backward);
void run(const ops::NormalizeAndPoolBackward& op) {
  HWY_DYNAMIC_DISPATCH(normalize_and_pool_backward)(op);
}

}  // namespace limn::cpu
#endif
