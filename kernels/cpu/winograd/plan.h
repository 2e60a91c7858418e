// Winograd's convolution for 3 x 3 filters at stride 1. The output is cut into tiles of 4 or 6
// pixels a side. Each tile's patch of input is taken to 36 or 64 points (matrices.h), where the
// convolution is one matrix product over the channels for each point: a quarter or a fifth of the
// multiplications. A plan says how one pass of one layer is cut up so that it stays in the caches.
#pragma once

#include <cstdint>

#include "limn/backend/ops.h"

namespace limn::cpu::winograd {

struct Corner {
  int64_t image;
  int64_t top;
  int64_t left;

  /// The corner of the input patch, given that this is the corner of its output tile.
  Corner padded(int padding) const { return {image, top - padding, left - padding}; }
};

/// What the forward pass and both gradients have in common. The data gradient is planned as a
/// convolution of the output's gradient with the rotated filter.
struct Tiling {
  Tiling(const Shape& input, int64_t output_channels, int input_padding);

  int64_t inputs;   ///< Channels.
  int64_t outputs;  ///< Channels.
  int padding;
  int64_t height;  ///< Of the output, before any pooling.
  int64_t width;
  int tile;
  int points;
  int64_t down;
  int64_t across;
  int64_t tiles;

  Corner corner(int64_t index) const {
    return {index / (down * across), index / across % down * tile, index % across * tile};
  }
  /// Counts the matrix products only, not the transforms.
  double operations() const { return 2.0 * tiles * points * inputs * outputs; }
};

/// Each task takes a block of tiles through a share of the output channels, in a thread's scratch.
struct Plan : Tiling {
  explicit Plan(const ops::Conv2d& op);
  explicit Plan(const ops::Conv2dBackwardData& op);

  int64_t panels;
  int64_t blocks;
  int64_t panel_shares;
  int64_t block_tiles;    ///< The most tiles in a block.
  int64_t patch_stride;   ///< From one point's transformed patches to the next point's.
  int64_t sum_stride;     ///< The same stride for a panel's products.
  int64_t filter_stride;  ///< The same stride for a panel's weights.

  int64_t filter_floats;
  int64_t thread_floats;
  int64_t scratch_floats;

 private:
  explicit Plan(const Tiling& tiling);
};

/// The threads transform a block of tiles together, and then share out the points.
struct GradientPlan : Tiling {
  explicit GradientPlan(const ops::Conv2dBackwardFilter& op);

  int64_t panel;   ///< One vector for a first layer's few channels, and otherwise the widest.
  int64_t panels;  ///< Of input channels.
  int64_t runs;    ///< Of output channels.
  int64_t blocks;
  int64_t block_tiles;
  int64_t patch_stride;
  int64_t gradient_stride;
  int64_t sum_stride;
  int64_t scratch_floats;
};

/// Whether the kernels can run such a convolution at all.
bool applies(const Shape& filter, ops::ConvParams params);

/// Writes `plan.filter_floats` floats, which serve any input of the same height and width.
void transform_filter(const ops::Conv2d& op, const Plan& plan, float* transformed, float* scratch);
void transform_filter(const ops::Conv2dBackwardData& op, const Plan& plan, float* transformed,
                      float* scratch);

void run(const ops::Conv2d& op, const Plan& plan, const float* transformed, float* scratch);
void run(const ops::Conv2dBackwardData& op, const Plan& plan, const float* transformed,
         float* scratch);
void run(const ops::Conv2dBackwardFilter& op, const GradientPlan& plan, float* scratch);

}  // namespace limn::cpu::winograd
