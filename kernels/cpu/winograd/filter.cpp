// A transformed filter is [panels of outputs][points][inputs][kPanel]: the order in which a block
// of tiles reads it.
#include "cpu/winograd/plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd/filter.cpp"
#include <hwy/foreach_target.h>

#include "cpu/winograd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

using winograd::Plan;

/// `taps` is [3][3][inputs][kPanel], and spaced as the points are.
template <int kTile>
void transform_panel(const Plan& plan, const float* taps, float* out) {
  const int64_t stride = plan.filter_stride;
  for (int64_t i = 0; i < plan.inputs * kPanel; i += kLanes) {
    to_points<winograd::kFilterMatrix<kTile>>(
        [&](int y, int x) LIMN_INLINE { return load(taps + (3 * y + x) * stride + i); },
        [&](int point, Vec value) LIMN_INLINE { store(value, out + point * stride + i); });
  }
}

}  // namespace

/// If `turned`, as for the data gradient, the filter is rotated by 180 degrees and its input and
/// output channels are swapped.
void transform_panels(const Tensor& filter, bool turned, const Plan& plan, float* transformed,
                      float* scratch) {
  const int64_t channels = filter.shape[3];
  for_each_task(plan.panels, [&](int64_t panel, int thread) {
    float* taps = scratch + thread * plan.thread_floats;
    const int64_t first = panel * kPanel;
    for (int tap = 0; tap < 9; ++tap) {
      const float* values = filter.as<float>() + (turned ? 8 - tap : tap) * channels;
      const int64_t count = plan.outputs - first;
      pack_panel(turned ? Columns{values + first, 9 * channels, 1, count}
                        : Columns{values + first * 9 * channels, 1, 9 * channels, count},
                 plan.inputs, kPanel, taps + tap * plan.filter_stride);
    }
    const auto transform = plan.tile == 4 ? transform_panel<4> : transform_panel<6>;
    transform(plan, taps, transformed + panel * plan.points * plan.filter_stride);
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(transform_panels);

void winograd::transform_filter(const ops::Conv2d& op, const Plan& plan, float* transformed,
                                float* scratch) {
  HWY_DYNAMIC_DISPATCH(transform_panels)(op.filter, false, plan, transformed, scratch);
}

void winograd::transform_filter(const ops::Conv2dBackwardData& op, const Plan& plan,
                                float* transformed, float* scratch) {
  HWY_DYNAMIC_DISPATCH(transform_panels)(op.filter, true, plan, transformed, scratch);
}

}  // namespace limn::cpu
#endif
