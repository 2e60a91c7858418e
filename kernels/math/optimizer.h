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

/// `plain_rate` is read only for AdamW.
LIMN_PORTABLE StepFactors step_factors(const ops::UpdateRule& rule, float rate,
                                       const float* plain_rate, float squared_norm) {
  const float norm = sqrtf(squared_norm);
  return {rate, rule.max_norm > 0 && norm > rule.max_norm ? rule.max_norm / norm : 1.0F,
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

}  // namespace limn::math
