#include "limn/train/optimizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "limn/core/error.h"

namespace limn {
namespace {

struct Named {
  std::string_view name;
  ops::Optimizer optimizer;
};
constexpr std::array kOptimizers{
    Named{"adam", ops::Optimizer::kAdam},        Named{"sgd", ops::Optimizer::kSgd},
    Named{"sgdm", ops::Optimizer::kSgdMomentum}, Named{"sgdmom", ops::Optimizer::kSgdNesterov},
    Named{"adagrad", ops::Optimizer::kAdagrad},  Named{"rmsprop", ops::Optimizer::kRmsprop},
    Named{"adamw", ops::Optimizer::kAdamW}};

ops::UpdateRule rule_for(const OptimizerConfig& config) {
  const auto* named = std::ranges::find(kOptimizers, config.name, &Named::name);
  if (named == kOptimizers.end()) throw Error("there is no optimiser called " + config.name);
  return {.optimizer = named->optimizer,
          .alpha = static_cast<float>(config.alpha),
          .beta = static_cast<float>(config.beta),
          .epsilon = static_cast<float>(config.epsilon),
          .weight_decay = static_cast<float>(config.weight_decay),
          .clip = static_cast<float>(config.clip),
          .l1_decay = static_cast<float>(config.l1_decay),
          .max_norm = static_cast<float>(config.max_norm)};
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names(kOptimizers.size());
  std::ranges::transform(kOptimizers, names.begin(), &Named::name);
  return names;
}

Optimizer::Optimizer(nn::ParameterGroup& group, const OptimizerConfig& config)
    : group_(group), config_(config), rule_(rule_for(config)) {
  group.unfreeze();
  if (rule_.uses_momentum()) momentum_ = group.zeros();
  if (rule_.uses_squares()) squares_ = group.zeros();
}

std::array<float, Optimizer::kRates> Optimizer::next_rates(double rate) {
  ++steps_;
  // With the decays as the kernel has them, rounded to fp32, the correction is exact.
  const double correction = !rule_.is_adam() ? 1
                                             : std::sqrt(1 - std::pow(double{rule_.beta}, steps_)) /
                                                   (1 - std::pow(double{rule_.alpha}, steps_));
  return {static_cast<float>(rate * correction), static_cast<float>(rate)};
}

void Optimizer::restart() {
  steps_ = 0;
  for (const auto& entry : state()) group_.device().backend().zero(entry.second);
}

void Optimizer::update(const Tensor& rates, const Tensor& squared_norm) const {
  group_.device().run(ops::OptimizerStep{.weights = group_.weights(),
                                         .gradient = group_.gradients(),
                                         .momentum = momentum_.tensor(),
                                         .squares = squares_.tensor(),
                                         .rounded = group_.rounded_weights(),
                                         .rate = rates.slice(0, 1),
                                         .guard = squared_norm,
                                         .rule = rule_,
                                         .plain_rate = rates.slice(1, 1)});
}

std::map<std::string, Tensor> Optimizer::state() const {
  std::map<std::string, Tensor> tensors;
  if (momentum_.tensor()) tensors["momentum"] = momentum_.tensor();
  if (squares_.tensor()) tensors["squares"] = squares_.tensor();
  return tensors;
}

}  // namespace limn
