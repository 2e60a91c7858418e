// The filter's gradient is Gt [the sum over tiles of (A dy At) * (Bt d B)] G, where dy is a tile of
// the output's gradient and d its patch. At each point that sum is a product over the tiles.
#include <vector>

#include "cpu/winograd/plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd/filter_gradient.cpp"
#include <hwy/foreach_target.h>

#include "cpu/winograd/transforms-inl.h"

// Offsets inside a block of registers are small.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

using winograd::GradientPlan;

/// Each buffer has a part for every Winograd point.
struct Buffers {
  float* patches;    ///< [panels of inputs][tiles][panel]
  float* gradients;  ///< [runs of outputs][tiles][kRun]
  float* sums;       ///< [panels of inputs][outputs][panel]
  /// The stride in tiles from one panel or run to the next. A spare tile keeps it from being a
  /// power of two, which would cause cache conflicts.
  int64_t tile_slots;
};

template <int kRows, int kWidth>
HWY_NOINLINE void add_rows(const float* gradients, const float* patches, int64_t tiles, bool first,
                           float* sums) {
  LIMN_UNROLL
  for (int i = 0; i < kRows * kWidth; i += kRun) __builtin_prefetch(sums + i, 1);
  Block<kRows, kWidth / kLanes>({gradients, 1, kRun}, patches, tiles)
      .for_each([&](int row, int column, Vec sum) LIMN_INLINE {
        float* to = sums + row * kWidth + column;
        store(first ? sum : sum + load(to), to);
      });
}

template <int kWidth>
void add_point(const GradientPlan& plan, const Buffers& buffers, int64_t point, int64_t tiles,
               bool first) {
  float* sums = buffers.sums + point * plan.sum_stride;
  for (int64_t panel = 0; panel < plan.panels; ++panel) {
    const float* patches =
        buffers.patches + point * plan.patch_stride + panel * buffers.tile_slots * kWidth;
    for (int64_t run = 0; run < plan.runs; ++run, sums += kRun * kWidth) {
      const float* gradients =
          buffers.gradients + point * plan.gradient_stride + run * buffers.tile_slots * kRun;
      static_assert(kRun == 6 + 5 + 5);
      add_rows<6, kWidth>(gradients, patches, tiles, first, sums);
      add_rows<5, kWidth>(gradients + 6, patches, tiles, first, sums + 6 * kWidth);
      add_rows<5, kWidth>(gradients + 11, patches, tiles, first, sums + 11 * kWidth);
    }
  }
}

/// Transforms the sums into the gradient of one panel of input channels in every filter.
template <int kTile, int kWidth>
void finish_panel(const ops::Conv2dBackwardFilter& op, const GradientPlan& plan, int64_t panel,
                  const float* all_sums) {
  const int64_t first = panel * kWidth;
  const int64_t inputs = plan.inputs;
  const int64_t stride = plan.sum_stride;
  const bool add = op.add;
  for (int64_t output = 0; output < plan.outputs; ++output) {
    const float* sums = all_sums + (panel * plan.runs * kRun + output) * kWidth;
    float* filter = op.grad_filter.as<float>() + output * 9 * inputs;
    for_each_vector(first, std::min(inputs, first + kWidth),
                    [&](int64_t c, auto lanes) LIMN_INLINE {
                      from_points<winograd::kFilterMatrix<kTile>>(
                          sums + c - first, stride, [&](int y, int x, Vec value) LIMN_INLINE {
                            float* to = filter + (3 * y + x) * inputs + c;
                            lanes.put(add ? value + lanes.get(to) : value, to);
                          });
                    });
  }
}

template <int kTile, int kWidth>
void sum_over_tiles(const ops::Conv2dBackwardFilter& op, const GradientPlan& plan, float* scratch) {
  const std::vector<float> zeros(std::max(plan.inputs, plan.outputs));
  Buffers buffers{.patches = scratch, .tile_slots = plan.block_tiles + 1};
  buffers.gradients = buffers.patches + plan.points * plan.patch_stride;
  buffers.sums = buffers.gradients + plan.points * plan.gradient_stride;

  for (int64_t first = 0; first < plan.tiles; first += plan.block_tiles) {
    const int64_t tiles = std::min(plan.block_tiles, plan.tiles - first);
    for_each_index(tiles, tiles * plan.points * plan.outputs, [&](int64_t t) {
      const winograd::Corner corner = plan.corner(first + t);
      transform_square<winograd::kPatchMatrix<kTile>, kWidth>(
          op.input, corner.padded(plan.padding), zeros.data(),
          {buffers.patches + t * kWidth, buffers.tile_slots * kWidth, plan.patch_stride});
      transform_square<winograd::kTileMatrix<kTile>, kRun>(
          op.grad_output, corner, zeros.data(),
          {buffers.gradients + t * kRun, buffers.tile_slots * kRun, plan.gradient_stride});
    });
    for_each_task(plan.points, [&](int64_t point, int) {
      add_point<kWidth>(plan, buffers, point, tiles, first == 0);
    });
  }
  for_each_task(plan.panels, [&](int64_t panel, int) {
    finish_panel<kTile, kWidth>(op, plan, panel, buffers.sums);
  });
}

}  // namespace

void filter_gradient(const ops::Conv2dBackwardFilter& op, const GradientPlan& plan,
                     float* scratch) {
  if (plan.panel == kLanes) {
    (plan.tile == 4 ? sum_over_tiles<4, kLanes> : sum_over_tiles<6, kLanes>)(op, plan, scratch);
  } else {
    (plan.tile == 4 ? sum_over_tiles<4, kPanel> : sum_over_tiles<6, kPanel>)(op, plan, scratch);
  }
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(filter_gradient);

void winograd::run(const ops::Conv2dBackwardFilter& op, const GradientPlan& plan, float* scratch) {
  HWY_DYNAMIC_DISPATCH(filter_gradient)(op, plan, scratch);
}

}  // namespace limn::cpu
#endif
