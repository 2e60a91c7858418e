// A block takes one line through all its frames in one direction, so a layer is one launch and not
// two for each step. A thread has a unit, and neighbouring threads read neighbouring weights.
#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "cuda/lstm_unit.cuh"

namespace limn::cuda {
namespace {

/// One of a pair, by the block's direction.
template <class T>
struct ByDirection {
  T forward;
  T backward;

  __device__ T own() const { return blockIdx.y == 0 ? forward : backward; }
};

struct LineWalk {
  const int32_t* spans;
  int64_t units;

  __device__ int length() const { return spans[2 * int64_t{blockIdx.x} + 1]; }
  __device__ int64_t frame(int step) const {
    return spans[2 * int64_t{blockIdx.x}] + (blockIdx.y == 0 ? step : length() - 1 - step);
  }
  /// Where this direction's units begin, in a tensor that has both.
  __device__ int64_t state(int step) const { return (2 * frame(step) + blockIdx.y) * units; }
};

/// `weights` are transposed: [units, 4 units].
template <class T>
__global__ void walk_lines(LineWalk walk, ByDirection<const T*> weights,
                           ByDirection<const float*> biases, ByDirection<float*> gates,
                           float* cells, T* hidden) {
  const int64_t units = walk.units;
  for (int step = 0; step < walk.length(); ++step) {
    for (int64_t unit = threadIdx.x; unit < units; unit += blockDim.x) {
      float* mine = gates.own() + walk.frame(step) * 4 * units + unit;
      Gates sums = load_gates(mine, units);
      const int64_t before = step > 0 ? walk.state(step - 1) : 0;
#pragma unroll 4
      for (int64_t i = 0; i < (step > 0 ? units : 0); ++i) {
        const auto value = static_cast<float>(hidden[before + i]);
        const Gates w = load_gates(weights.own() + i * 4 * units + unit, units);
        sums = {sums.input + value * w.input, sums.forget + value * w.forget,
                sums.candidate + value * w.candidate, sums.output + value * w.output};
      }
      const LstmUnit next = lstm_forward(sums, load_gates(biases.own() + unit, units),
                                         step > 0 ? cells[before + unit] : 0.0F);
      store_gates(next.activations, mine, units);
      cells[walk.state(step) + unit] = next.cell;
      hidden[walk.state(step) + unit] = T(next.hidden);
    }
    __syncthreads();
  }
}

/// `grad_cells` is scratch memory of [lines, 2, units].
template <class T>
__global__ void walk_lines_back(LineWalk walk, ByDirection<const T*> weights,
                                ByDirection<const float*> gates, const float* cells,
                                const T* grad_hidden, float* grad_cells,
                                ByDirection<T*> grad_gates) {
  const int64_t units = walk.units;
  float* grad_cell = grad_cells + (2 * int64_t{blockIdx.x} + blockIdx.y) * units;
  for (int step = walk.length() - 1; step >= 0; --step) {
    const bool is_last = step == walk.length() - 1;
    for (int64_t unit = threadIdx.x; unit < units; unit += blockDim.x) {
      auto sum = static_cast<float>(grad_hidden[walk.state(step) + unit]);
      const T* after = grad_gates.own() + walk.frame(is_last ? step : step + 1) * 4 * units;
#pragma unroll 16
      for (int64_t i = 0; i < (is_last ? 0 : 4 * units); ++i)
        sum += static_cast<float>(after[i]) * static_cast<float>(weights.own()[i * units + unit]);
      const int64_t first = walk.frame(step) * 4 * units + unit;
      const LstmUnitGradient gradient =
          lstm_backward(load_gates(gates.own() + first, units),
                        step > 0 ? cells[walk.state(step - 1) + unit] : 0.0F,
                        cells[walk.state(step) + unit], sum, is_last ? 0.0F : grad_cell[unit]);
      store_gates(gradient.gates, grad_gates.own() + first, units);
      grad_cell[unit] = gradient.previous_cell;
    }
    __syncthreads();
  }
}

int64_t threads_for(int64_t units) {
  return std::min<int64_t>(kBlockSize, round_up(units, kWarpSize));
}

}  // namespace

void run(LaunchContext& context, const ops::BidirectionalLstm& op) {
  const ops::LstmDirection& first = op.directions[0];
  const ops::LstmDirection& second = op.directions[1];
  const int64_t units = first.weights.columns();
  run(context, ops::Fill{op.hidden});
  with_real(op.hidden, [&](auto* hidden) {
    using T = ElementOf<decltype(hidden)>;
    T* turned = context.scratch<T>(2 * first.weights.elements());
    const auto turn = [&](const Tensor& weights, T* to) -> const T* {
      run(context, ops::Transpose{weights.reshape({1, 4 * units, units}),
                                  {to, weights.type, {1, units, 4 * units}}});
      return to;
    };
    const ByDirection<const T*> weights{turn(first.weights, turned),
                                        turn(second.weights, turned + first.weights.elements())};
    launch(context, walk_lines<T>, dim3(op.strip.lines(), 2), threads_for(units),
           LineWalk{op.strip.spans.as<int32_t>(), units}, weights,
           ByDirection<const float*>{first.bias.as<float>(), second.bias.as<float>()},
           ByDirection<float*>{first.gates.as<float>(), second.gates.as<float>()},
           op.cells.as<float>(), hidden);
  });
}

void run(LaunchContext& context, const ops::BidirectionalLstmBackward& op) {
  const ops::LstmDirection& first = op.directions[0];
  const ops::LstmDirection& second = op.directions[1];
  const int64_t units = first.weights.columns();
  for (const Tensor& grad_gates : op.grad_gates) run(context, ops::Fill{grad_gates});
  with_real(op.grad_hidden, [&](auto* grad_hidden) {
    using T = ElementOf<decltype(grad_hidden)>;
    launch(context, walk_lines_back<T>, dim3(op.strip.lines(), 2), threads_for(units),
           LineWalk{op.strip.spans.as<int32_t>(), units},
           ByDirection<const T*>{first.weights.as<T>(), second.weights.as<T>()},
           ByDirection<const float*>{first.gates.as<float>(), second.gates.as<float>()},
           op.cells.as<float>(), grad_hidden, context.scratch<float>(op.strip.lines() * 2 * units),
           ByDirection<T*>{op.grad_gates[0].as<T>(), op.grad_gates[1].as<T>()});
  });
}

}  // namespace limn::cuda
