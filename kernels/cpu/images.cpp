#include <algorithm>
#include <limits>

#include "cpu/kernels.h"
#include "math/average_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/images.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// Calls `visit(pixel)` for each input pixel under output (p, q), in row-major order. A pixel is
/// counted from the start of the batch.
template <class Visit>
HWY_INLINE void for_each_in_window(const Shape& input, const ops::Pooling& pooling, int64_t image,
                                   int64_t p, int64_t q, const Visit& visit) {
  const int64_t top = p * pooling.params.stride - pooling.params.padding;
  const int64_t left = q * pooling.params.stride - pooling.params.padding;
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + pooling.window, input[1]); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + pooling.window, input[2]);
         ++x) {
      visit((image * input[1] + y) * input[2] + x);
    }
  }
}

/// Returns a window's maximum for one vector of channels, which begins at `channels` in the first
/// pixel. A NaN beats every number.
template <class Lanes>
HWY_INLINE Vec largest_in_window(const Shape& input, const ops::Pooling& pooling, int64_t image,
                                 int64_t p, int64_t q, const float* channels, Lanes lanes) {
  Vec best = splat(-std::numeric_limits<float>::infinity());
  for_each_in_window(input, pooling, image, p, q, [&](int64_t pixel) LIMN_INLINE {
    const Vec value = lanes.get(channels + pixel * input[3]);
    best = hn::IfThenElse(hn::Or(value > best, hn::IsNaN(value)), value, best);
  });
  return best;
}

/// Passes the gradient of one image's output row `p` back to the inputs that were the maxima.
void pass_back_row(const ops::Pool2dBackward& op, int64_t image, int64_t p, bool add) {
  const Shape in = op.input.shape;
  const ops::Pooling pooling = op.pooling;
  const int64_t width = op.grad_output.shape[2];
  const auto* input = op.input.as<float>();
  auto* grad_input = op.grad_input.as<float>();
  const float* gradient = row_of(op.grad_output, (image * op.grad_output.shape[1] + p) * width);
  for (int64_t q = 0; q < width; ++q, gradient += in[3]) {
    for_each_vector(0, in[3], [&](int64_t c, auto lanes) LIMN_INLINE {
      const Vec best = largest_in_window(in, pooling, image, p, q, input + c, lanes);
      Vec unclaimed = lanes.get(gradient + c);
      for_each_in_window(in, pooling, image, p, q, [&](int64_t pixel) LIMN_INLINE {
        const int64_t at = pixel * in[3] + c;
        const Vec value = lanes.get(input + at);
        const auto wins = hn::Or(value == best, hn::IsNaN(value));
        const Vec share = hn::IfThenElseZero(wins, unclaimed);
        unclaimed = hn::IfThenZeroElse(wins, unclaimed);
        lanes.put(add ? lanes.get(grad_input + at) + share : share, grad_input + at);
      });
    });
  }
}

}  // namespace

void prepare_images(const ops::PrepareImages& op) {
  const int64_t size = op.pixels.shape[2];
  const int64_t crop = op.out.shape[1];
  const int64_t channels = op.out.shape[3];
  for_each_index(op.out.shape[0] * crop, op.out.elements(), [&](int64_t line) {
    const int64_t image = line / crop;
    const int32_t* corner = op.corners.as<int32_t>() + 2 * image;
    float* out = row_of(op.out, line * crop);
    if (channels > 3) std::fill_n(out, crop * channels, 0.0F);
    for (int64_t c = 0; c < 3; ++c) {
      const int64_t y = corner[0] + line % crop;
      const uint8_t* in = op.pixels.as<uint8_t>() + ((image * 3 + c) * size + y) * size + corner[1];
      for (int64_t x = 0; x < crop; ++x) {
        out[x * channels + c] = (static_cast<float>(in[x]) - op.mean[c]) / op.deviation[c];
      }
    }
  });
}

void pool(const ops::Pool2d& op) {
  const int64_t height = op.out.shape[1];
  const int64_t width = op.out.shape[2];
  for_each_index(op.out.shape[0] * height, op.input.elements(), [&](int64_t line) {
    const Shape in = op.input.shape;
    const ops::Pooling pooling = op.pooling;
    const auto* input = op.input.as<float>();
    float* out = row_of(op.out, line * width);
    for (int64_t q = 0; q < width; ++q, out += in[3]) {
      for_each_vector(
          0, in[3],
          [&, image = line / height, p = line % height](int64_t c, auto lanes) LIMN_INLINE {
            lanes.put(largest_in_window(in, pooling, image, p, q, input + c, lanes), out + c);
          });
    }
  });
}

void pool_backward(const ops::Pool2dBackward& op) {
  const Shape& in = op.input.shape;
  const int64_t height = op.grad_output.shape[1];
  const auto [window, params] = op.pooling;
  if (params.stride == window && params.padding == 0 && in[1] % window + in[2] % window == 0) {
    // Each pixel is in exactly one window.
    return for_each_index(in[0] * height, op.input.elements(), [&](int64_t line) {
      pass_back_row(op, line / height, line % height, false);
    });
  }
  run(ops::Fill{.out = op.grad_input});
  for_each_index(in[0], op.input.elements(), [&](int64_t image) {
    for (int64_t p = 0; p < height; ++p) pass_back_row(op, image, p, true);
  });
}

void average(const Tensor& from, const Tensor& to, bool backward) {
  const math::Averaging how = math::averaging(from, to, backward);
  const int64_t channels = to.columns();
  for_each_index(to.rows(), std::max(from.elements(), to.elements()), [&](int64_t cell) {
    const int64_t line = cell / how.to_width;
    const float* image = row_of(from, line / how.to_height * how.from_height * how.from_width);
    float* sums = row_of(to, cell);
    std::fill_n(sums, channels, 0.0F);
    how.for_each_source(line % how.to_height, cell % how.to_width,
                        [&](int64_t source, float weight) {
                          for (int64_t c = 0; c < channels; ++c)
                            sums[c] += weight * image[source * channels + c];
                        });
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(prepare_images);
void run(const ops::PrepareImages& op) { HWY_DYNAMIC_DISPATCH(prepare_images)(op); }

HWY_EXPORT(pool);
void run(const ops::Pool2d& op) { HWY_DYNAMIC_DISPATCH(pool)(op); }

HWY_EXPORT(pool_backward);
void run(const ops::Pool2dBackward& op) { HWY_DYNAMIC_DISPATCH(pool_backward)(op); }

HWY_EXPORT(average);
void run(const ops::AveragePool& op) { HWY_DYNAMIC_DISPATCH(average)(op.input, op.out, false); }
void run(const ops::AveragePoolBackward& op) {
  HWY_DYNAMIC_DISPATCH(average)(op.grad_output, op.grad_input, true);
}

}  // namespace limn::cpu
#endif
