#include "cpu/winograd/plan.h"

#include <omp.h>

#include <algorithm>

#include "cpu/simd.h"

namespace limn::cpu::winograd {
namespace {

/// Larger tiles save multiplications, but waste more past the edge and have larger filters.
int tile_for(int64_t height, int64_t width) { return std::min(height, width) >= 48 ? 6 : 4; }

/// Each block reads the whole transformed filter, so a large filter wants a large block; a small
/// block keeps its patches in the core's own cache. These sizes, and those of the gradient below,
/// were the fastest on VGG's layers.
int64_t block_tiles_for(int64_t inputs) { return inputs <= 128 ? 24 : inputs <= 256 ? 48 : 66; }

/// Each of the gradient's blocks reads and writes all of the sums.
int64_t gradient_block_tiles_for(int tile) { return tile == 6 ? 64 : 128; }

/// Rounds up to an odd number of cache lines, so that a tile's points fall in different sets of the
/// cache.
int64_t spread(int64_t floats) { return (ceil_div(floats, kRun) | 1) * kRun; }

}  // namespace

bool applies(const Shape& filter, ops::ConvParams params) {
  return filter[1] == 3 && filter[2] == 3 && params.stride == 1 && params.padding <= 2;
}

Tiling::Tiling(const Shape& input, int64_t output_channels, int input_padding)
    : inputs(input[3]),
      outputs(output_channels),
      padding(input_padding),
      height(ops::ConvParams{1, padding}.output_size(input[1], 3)),
      width(ops::ConvParams{1, padding}.output_size(input[2], 3)),
      tile(tile_for(height, width)),
      points((tile + 2) * (tile + 2)),
      down(ceil_div(height, tile)),
      across(ceil_div(width, tile)),
      tiles(input[0] * down * across) {}

Plan::Plan(const ops::Conv2d& op)
    : Plan(Tiling(op.input.shape, op.filter.shape[0], op.params.padding)) {}

Plan::Plan(const ops::Conv2dBackwardData& op)
    : Plan(Tiling(op.grad_output.shape, op.filter.shape[3], 2 - op.params.padding)) {}

Plan::Plan(const Tiling& tiling) : Tiling(tiling) {
  const int64_t threads = omp_get_max_threads();
  const int64_t panel = instruction_set().panel;
  panels = ceil_div(outputs, panel);
  filter_stride = spread(inputs * panel);
  filter_floats = panels * points * filter_stride;

  // With too few blocks to go round, as for one image, threads repeat a block's transform and share
  // out its panels.
  const int64_t row_blocks = ceil_div(tiles, kBlockRows);
  blocks = ceil_div(tiles, block_tiles_for(inputs));
  panel_shares = std::min(panels, ceil_div(threads, blocks));
  if (panel_shares == 1) blocks = std::min(row_blocks, round_up(blocks, threads));
  block_tiles = ceil_div(row_blocks, blocks) * kBlockRows;

  patch_stride = spread(block_tiles * round_up(inputs, kRun));
  sum_stride = spread(block_tiles * panel);
  thread_floats = std::max(points * (patch_stride + sum_stride), 9 * filter_stride);
  scratch_floats = threads * thread_floats;
}

GradientPlan::GradientPlan(const ops::Conv2dBackwardFilter& op)
    : Tiling(op.input.shape, op.grad_filter.shape[0], op.params.padding) {
  const InstructionSet vectors = instruction_set();
  panel = inputs <= vectors.lanes ? vectors.lanes : vectors.panel;
  panels = ceil_div(inputs, panel);
  runs = ceil_div(outputs, kRun);
  block_tiles = round_up(ceil_div(tiles, ceil_div(tiles, gradient_block_tiles_for(tile))), kRun);
  blocks = ceil_div(tiles, block_tiles);
  patch_stride = spread(panels * (block_tiles + 1) * panel);
  gradient_stride = spread(runs * (block_tiles + 1) * kRun);
  sum_stride = spread(panels * panel * runs * kRun);
  scratch_floats = points * (patch_stride + gradient_stride + sum_stride);
}

}  // namespace limn::cpu::winograd
