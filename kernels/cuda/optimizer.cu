#include <cmath>

#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "math/optimizer.h"

namespace limn::cuda {
namespace {

/// Updates the weights in one pass. State that the rule does not use is null.
struct UpdateBody {
  float* weights;
  const float* gradient;
  float* momentum;
  float* squares;
  BFloat16* rounded;
  const float* rate;
  const float* guard;
  ops::UpdateRule rule;
  const float* plain_rate;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    if (!isfinite(*guard)) return;
    const math::StepFactors step = math::step_factors(rule, *rate, plain_rate, *guard);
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

}  // namespace

void run(LaunchContext& context, const ops::OptimizerStep& op) {
  const UpdateBody body{op.weights.as<float>(),
                        op.gradient.as<float>(),
                        op.rule.uses_momentum() ? op.momentum.as<float>() : nullptr,
                        op.rule.uses_squares() ? op.squares.as<float>() : nullptr,
                        op.rounded.as<BFloat16>(),
                        op.rate.as<float>(),
                        op.guard.as<float>(),
                        op.rule,
                        op.plain_rate.as<float>()};
  for_each_pack(context, op.weights.elements(), kFlat, body, body.weights, body.gradient,
                body.momentum, body.squares, body.rounded);
}

}  // namespace limn::cuda
