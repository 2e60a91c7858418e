// NeuralTalk2's optimisers and AdamW, for one weight.
#pragma once

#include <cmath>

#include "limn/backend/ops.h"
#include "math/portable.h"

namespace limn::math {

struct WeightState {
  float weight;
  float momentum;  ///< Either of these two is ignored by a rule that does not use it.
  float squares;
};

/// The factors that all the weights of a step share.
struct StepFactors {
  float rate;
  float gradient_scale;
  float kept;  ///< The share of a weight that AdamW's decay leaves.
};

/// `plain_rate` is read only for AdamW, and `loss_scale` may be null.
LIMN_PORTABLE StepFactors step_factors(const ops::UpdateRule& rule, float rate,
                                       const float* plain_rate, float squared_norm,
                                       const float* loss_scale) {
  const float unscale = loss_scale != nullptr ? 1 / *loss_scale : 1.0F;
  const float norm = sqrtf(squared_norm) * unscale;
  return {rate, unscale * (rule.max_norm > 0 && norm > rule.max_norm ? rule.max_norm / norm : 1.0F),
          rule.optimizer == ops::Optimizer::kAdamW ? 1.0F - *plain_rate * rule.weight_decay : 1.0F};
}

LIMN_PORTABLE WeightState update_weight(const ops::UpdateRule& rule, const StepFactors& step,
                                        float gradient, WeightState s) {
  const float rate = step.rate;
  const float l2 = rule.optimizer == ops::Optimizer::kAdamW ? 0.0F : rule.weight_decay;
  const float l1 = s.weight == 0 ? 0.0F : copysignf(rule.l1_decay, s.weight);
  const float decayed = (gradient * step.gradient_scale + l1) + l2 * s.weight;
  const float capped = decayed < rule.clip ? decayed : rule.clip;
  const float g = capped > -rule.clip ? capped : -rule.clip;
  const float a = rule.alpha;
  switch (rule.optimizer) {
    case ops::Optimizer::kSgd:
      s.weight -= rate * g;
      break;
    case ops::Optimizer::kSgdMomentum:
      s.momentum = a * s.momentum + rate * g;
      s.weight -= s.momentum;
      break;
    case ops::Optimizer::kSgdNesterov: {
      const float previous = s.momentum;
      s.momentum = a * previous - rate * g;
      s.weight += (1.0F + a) * s.momentum - a * previous;
      break;
    }
    case ops::Optimizer::kAdagrad:
      s.squares += g * g;
      s.weight -= rate * g / (sqrtf(s.squares) + rule.epsilon);
      break;
    case ops::Optimizer::kRmsprop:
      s.squares = a * s.squares + (1.0F - a) * g * g;
      s.weight -= rate * g / (sqrtf(s.squares) + rule.epsilon);
      break;
    case ops::Optimizer::kAdamW:
      s.weight *= step.kept;
      [[fallthrough]];
    case ops::Optimizer::kAdam:
      // Unlike PyTorch's Adam, epsilon is added to the root of the second moment before its bias
      // correction.
      s.momentum = a * s.momentum + (1.0F - a) * g;
      s.squares = rule.beta * s.squares + (1.0F - rule.beta) * g * g;
      s.weight -= rate * s.momentum / (sqrtf(s.squares) + rule.epsilon);
      break;
  }
  return s;
}

LIMN_PORTABLE void update_loss_scale(float* state, bool is_finite, float interval) {
  using Op = ops::UpdateLossScale;
  // Past this, only a gradient of zeros would not overflow.
  constexpr float kLargest = 0x1p24F;
  const float scale = state[Op::kLastScale] = state[Op::kNextScale];
  const float good_steps = is_finite ? state[Op::kGoodSteps] + 1 : 0;
  const bool grows = good_steps >= interval;
  state[Op::kNextScale] = grows       ? fminf(2 * scale, kLargest)
                          : is_finite ? scale
                                      : fmaxf(scale / 2, 1);
  state[Op::kGoodSteps] = grows ? 0 : good_steps;
}

}  // namespace limn::math
