#include <cmath>

#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "math/optimizer.h"

namespace limn::cuda {
namespace {

/// Updates the weights in one pass. State that the rule does not use is null.
template <class Half>
struct UpdateBody {
  float* weights;
  const float* gradient;
  float* momentum;
  float* squares;
  Half* rounded;
  const float* rate;
  const float* guard;
  ops::UpdateRule rule;
  const float* plain_rate;
  const float* loss_scale;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    if (!isfinite(*guard)) return;
    const math::StepFactors step = math::step_factors(rule, *rate, plain_rate, *guard, loss_scale);
    const Floats<N> g = load<N>(gradient + i);
    Floats<N> w = load<N>(weights + i);
    Floats<N> m = load_or<N>(momentum, i, 0);
    Floats<N> v = load_or<N>(squares, i, 0);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      const math::WeightState next =
          math::update_weight(rule, step, g[lane], {w[lane], m[lane], v[lane]});
      w[lane] = next.weight;
      m[lane] = next.momentum;
      v[lane] = next.squares;
    }
    store(weights + i, w);
    if (momentum != nullptr) store(momentum + i, m);
    if (squares != nullptr) store(squares + i, v);
    if (rounded != nullptr) store(rounded + i, w);
  }
};

struct LossScaleBody {
  float* state;
  const float* guard;
  float interval;

  __device__ void operator()(Width<1>, int64_t /*index*/) const {
    math::update_loss_scale(state, isfinite(*guard), interval);
  }
};

template <class Half>
void update(LaunchContext& context, const ops::OptimizerStep& op) {
  const UpdateBody<Half> body{op.weights.as<float>(),
                              op.gradient.as<float>(),
                              op.rule.uses_momentum() ? op.momentum.as<float>() : nullptr,
                              op.rule.uses_squares() ? op.squares.as<float>() : nullptr,
                              op.rounded.as<Half>(),
                              op.rate.as<float>(),
                              op.guard.as<float>(),
                              op.rule,
                              op.plain_rate.as<float>(),
                              op.loss_scale.as<float>()};
  for_each_pack(context, op.weights.elements(), kFlat, body, body.weights, body.gradient,
                body.momentum, body.squares, body.rounded);
}

}  // namespace

void run(LaunchContext& context, const ops::OptimizerStep& op) {
  (op.rounded.type == DType::kFloat16 ? update<Float16> : update<BFloat16>)(context, op);
}

void run(LaunchContext& context, const ops::UpdateLossScale& op) {
  for_each(context, Width<1>(), 1,
           LossScaleBody{op.state.as<float>(), op.guard.as<float>(), op.interval});
}

}  // namespace limn::cuda
