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

ops::UpdateRule rule_for(const OptimizerConfig& config, int64_t weights) {
  const auto* named = std::ranges::find(kOptimizers, config.name, &Named::name);
  if (named == kOptimizers.end()) throw Error("there is no optimiser called " + config.name);
  return {.optimizer = named->optimizer,
          .alpha = static_cast<float>(config.alpha),
          .beta = static_cast<float>(config.beta),
          .epsilon = static_cast<float>(config.epsilon),
          .weight_decay = static_cast<float>(config.weight_decay + config.mean_l2_decay / weights),
          .clip = static_cast<float>(config.clip),
          .l1_decay = static_cast<float>(config.l1_decay + config.mean_l1_decay / weights),
          .max_norm = static_cast<float>(config.max_norm)};
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names(kOptimizers.size());
  std::ranges::transform(kOptimizers, names.begin(), &Named::name);
  return names;
}

Optimizer::Optimizer(nn::ParameterGroup& group, const OptimizerConfig& config)
    : group_(group),
      config_(config),
      rule_(rule_for(config, group.parameter_count())),
      first_late_(group.weights().elements()) {
  group.unfreeze();
  if (rule_.uses_momentum()) momentum_ = group.zeros();
  if (rule_.uses_squares()) squares_ = group.zeros();
  if (config.average_decay > 0) {
    average_ = group.zeros();
    group.device().run(ops::Copy{.in = group.weights(), .out = average()});
  }
  const auto late = std::ranges::find_if(group.parameters(), &nn::Parameter::is_updated_late);
  if (late == group.parameters().end() || (*late)->offset == 0) return;
  first_late_ = (*late)->offset;
  late_rates_ = Buffer(group.device().backend(), DType::kFloat32, {kRates});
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

void Optimizer::update(const Tensor& rates, const Gradient& whole) const {
  group_.device().run(step_for(0, first_late_, rates, whole));
  if (late_rates_.tensor())
    group_.device().run(ops::Copy{.in = rates, .out = late_rates_.tensor()});
}

void Optimizer::update_late(const Gradient& whole) const {
  if (!late_rates_.tensor()) return;
  const int64_t count = group_.weights().elements() - first_late_;
  group_.device().backend().update_beside(
      step_for(first_late_, count, late_rates_.tensor(), whole));
}

void Optimizer::update_average() const {
  if (!average()) return;
  // The average forgets faster at first, so that it never reaches back past a ninth of the run.
  const double decay = std::min(config_.average_decay, (steps_ - 1.0) / (steps_ + 8.0));
  constexpr int64_t kColumns = 128;
  const Shape rows{average().elements() / kColumns, kColumns};
  const Tensor sum = average().reshape(rows);
  nn::Device& device = group_.device();
  device.backend().wait_for_update();
  device.run(ops::ScaleColumns{.in = sum,
                               .residual = group_.weights().reshape(rows),
                               .out = sum,
                               .scale = static_cast<float>(decay / (1 - decay))});
  device.run(ops::ScaleColumns{.in = sum, .out = sum, .scale = static_cast<float>(1 - decay)});
}

ops::OptimizerStep Optimizer::step_for(int64_t first, int64_t count, const Tensor& rates,
                                       const Gradient& whole) const {
  const auto part = [&](const Tensor& all) { return all ? all.slice(first, count) : all; };
  return {.weights = part(group_.weights()),
          .gradient = part(group_.gradients()),
          .momentum = part(momentum_.tensor()),
          .squares = part(squares_.tensor()),
          .rounded = part(group_.rounded_weights()),
          .rate = rates.slice(0, 1),
          .guard = whole.squared_norm,
          .rule = rule_,
          .plain_rate = rates.slice(1, 1),
          .loss_scale = whole.loss_scale};
}

std::map<std::string, Tensor> Optimizer::state() const {
  std::map<std::string, Tensor> tensors;
  if (momentum_.tensor()) tensors["momentum"] = momentum_.tensor();
  if (squares_.tensor()) tensors["squares"] = squares_.tensor();
  if (average()) tensors["average"] = average();
  return tensors;
}

}  // namespace limn
