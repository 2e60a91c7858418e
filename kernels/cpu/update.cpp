#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/kernels.h"
#include "math/optimizer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// The compiler vectorises the same function that the GPU runs, for each instruction set. The
/// optimiser is a template argument so that the loop has no branch.
template <ops::Optimizer kOptimizer>
void update(const ops::OptimizerStep& op) {
  for_each_block(op.weights.elements(), [&](int64_t first, int64_t end) {
    constexpr ops::UpdateRule kUses{.optimizer = kOptimizer};
    ops::UpdateRule rule = op.rule;
    rule.optimizer = kOptimizer;
    const math::StepFactors step =
        math::step_factors(rule, *op.rate.as<float>(), op.plain_rate.as<float>(),
                           *op.guard.as<float>(), op.loss_scale.as<float>());
    const auto* gradient = op.gradient.as<float>();
    auto* weights = op.weights.as<float>();
    auto* momentum = op.momentum.as<float>();
    auto* squares = op.squares.as<float>();
    for (int64_t i = first; i < end; ++i) {
      const math::WeightState next =
          math::update_weight(rule, step, gradient[i],
                              {weights[i], kUses.uses_momentum() ? momentum[i] : 0,
                               kUses.uses_squares() ? squares[i] : 0});
      weights[i] = next.weight;
      if (kUses.uses_momentum()) momentum[i] = next.momentum;
      if (kUses.uses_squares()) squares[i] = next.squares;
    }
  });
}

}  // namespace

void sum_squares(const ops::SumSquares& op) {
  const auto* in = op.in.as<float>();
  std::vector<double> partial(ceil_div(op.in.elements(), kBlockElements));
  for_each_block(op.in.elements(), [&](int64_t first, int64_t end) {
    partial[first / kBlockElements] = sum_of(first, end, [in](int64_t i, auto lanes) LIMN_INLINE {
      const Vec values = lanes.get(in + i);
      return values * values;
    });
  });
  float& out = *op.out.as<float>();
  out = static_cast<float>(std::accumulate(partial.begin(), partial.end(), op.add ? out : 0.0));
}

void optimizer_step(const ops::OptimizerStep& op) {
  if (!std::isfinite(*op.guard.as<float>())) return;
  using enum ops::Optimizer;
  switch (op.rule.optimizer) {
    case kSgd:
      return update<kSgd>(op);
    case kSgdMomentum:
      return update<kSgdMomentum>(op);
    case kSgdNesterov:
      return update<kSgdNesterov>(op);
    case kAdagrad:
      return update<kAdagrad>(op);
    case kRmsprop:
      return update<kRmsprop>(op);
    case kAdam:
      return update<kAdam>(op);
    case kAdamW:
      return update<kAdamW>(op);
  }
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(sum_squares);
void run(const ops::SumSquares& op) { HWY_DYNAMIC_DISPATCH(sum_squares)(op); }

HWY_EXPORT(optimizer_step);
void run(const ops::OptimizerStep& op) { HWY_DYNAMIC_DISPATCH(optimizer_step)(op); }

void run(const ops::UpdateLossScale& op) {
  math::update_loss_scale(op.state.as<float>(), std::isfinite(*op.guard.as<float>()), op.interval);
}

}  // namespace limn::cpu
#endif
