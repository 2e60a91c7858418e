// The forward pass and the data gradient. A thread applies the input transform to a block of tiles.
// Then, for each panel of output channels, it multiplies at every Winograd point and applies the
// output transform.
#include <limits>
#include <vector>

#include "cpu/winograd/plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd/convolve.cpp"
#include <hwy/foreach_target.h>

#include "cpu/winograd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

using winograd::Plan;

/// One point's product: [tiles][inputs] by [inputs][kPanel].
HWY_NOINLINE void multiply_point(const float* patches, int64_t tiles, const float* weights,
                                 int64_t inputs, float* sums) {
  for (int64_t first = 0; first < tiles; first += kBlockRows) {
    Block<kBlockRows>(packed_rows(patches + packed_index(first, 0, inputs)), weights, inputs,
                      share_of_next(weights, inputs, first / kBlockRows))
        .store_to(sums + first * kPanel);
  }
}

/// Writes one tile's channels from `first` on, with the pooling, the bias and the ReLU.
template <int kTile>
HWY_NOINLINE void finish_tile(const ops::Conv2d& op, const Plan& plan, winograd::Corner corner,
                              int64_t first, const float* sums) {
  const bool fuse_max_pool = op.fuse_max_pool;
  const int64_t top = corner.top >> fuse_max_pool;
  const int64_t left = corner.left >> fuse_max_pool;
  const int64_t rows = std::min<int64_t>(kTile >> fuse_max_pool, op.out.shape[1] - top);
  const int64_t columns = std::min<int64_t>(kTile >> fuse_max_pool, op.out.shape[2] - left);
  const int64_t channels = plan.outputs;
  const int64_t line = op.out.shape[2] * channels;
  float* out = op.out.as<float>() + (corner.image * op.out.shape[1] + top) * line + left * channels;
  const Vec floor = splat(op.relu ? 0 : -std::numeric_limits<float>::infinity());

  for_each_vector(
      first, std::min(channels, first + kPanel), [&](int64_t c, auto lanes) LIMN_INLINE {
        Vec pixels[kTile][kTile];
        from_points<winograd::kTileMatrix<kTile>>(sums + c - first, plan.sum_stride,
                                                  [&](int y, int x, Vec value)
                                                      LIMN_INLINE { pixels[y][x] = value; });
        const Vec bias = op.bias ? lanes.get(op.bias.as<float>() + c) : splat(0);
        for (int64_t y = 0; y < rows; ++y) {
          for (int64_t x = 0; x < columns; ++x) {
            const Vec value =
                fuse_max_pool
                    ? hn::Max(hn::Max(pixels[2 * y][2 * x], pixels[2 * y][2 * x + 1]),
                              hn::Max(pixels[2 * y + 1][2 * x], pixels[2 * y + 1][2 * x + 1]))
                    : pixels[y][x];
            float* to = out + y * line + x * channels + c;
            lanes.put(hn::Max(floor, value + bias), to);
            __builtin_prefetch(to + kPanel, 0, 2);
          }
        }
      });
}

template <int kTile>
void convolve_in_tiles(const ops::Conv2d& op, const Plan& plan, const float* filter,
                       float* scratch) {
  const std::vector<float> zeros(plan.inputs);
  for_each_task(plan.blocks * plan.panel_shares, [&](int64_t task, int thread) {
    const Share rows(ceil_div(plan.tiles, kBlockRows), plan.blocks, task / plan.panel_shares);
    const Share panels(plan.panels, plan.panel_shares, task % plan.panel_shares);
    const int64_t first = rows.first * kBlockRows;
    const int64_t tiles = std::min(plan.tiles, rows.end * kBlockRows) - first;
    float* patches = scratch + thread * plan.thread_floats;
    float* sums = patches + plan.points * plan.patch_stride;

    for (int64_t t = 0; t < tiles; ++t) {
      transform_square<winograd::kPatchMatrix<kTile>, kRun>(
          op.input, plan.corner(first + t).padded(plan.padding), zeros.data(),
          {patches + packed_index(t, 0, plan.inputs), kPackedRun, plan.patch_stride});
    }
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      for (int point = 0; point < plan.points; ++point) {
        multiply_point(patches + point * plan.patch_stride, tiles,
                       filter + (panel * plan.points + point) * plan.filter_stride, plan.inputs,
                       sums + point * plan.sum_stride);
      }
      for (int64_t t = 0; t < tiles; ++t) {
        finish_tile<kTile>(op, plan, plan.corner(first + t), panel * kPanel, sums + t * kPanel);
      }
    }
  });
}

}  // namespace

void convolve(const ops::Conv2d& op, const Plan& plan, const float* filter, float* scratch) {
  (plan.tile == 4 ? convolve_in_tiles<4> : convolve_in_tiles<6>)(op, plan, filter, scratch);
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(convolve);

void winograd::run(const ops::Conv2d& op, const Plan& plan, const float* transformed,
                   float* scratch) {
  HWY_DYNAMIC_DISPATCH(convolve)(op, plan, transformed, scratch);
}

void winograd::run(const ops::Conv2dBackwardData& op, const Plan& plan, const float* transformed,
                   float* scratch) {
  run(ops::Conv2d{.input = op.grad_output, .out = op.grad_input}, plan, transformed, scratch);
}

}  // namespace limn::cpu
#endif
