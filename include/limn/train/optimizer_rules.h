#pragma once

#include <span>
#include <vector>

#include "limn/models/model_config.h"
#include "limn/train/optimizer.h"
#include "limn/train/settings.h"

namespace limn {

/// Says which parameters form a group, and when and how they are updated.
struct OptimizerRule {
  std::string name;     ///< A checkpoint keeps the group's optimiser under this.
  std::string pattern;  ///< As in `nn::GroupRule`.
  int64_t from_step =
      0;  ///< With kNever, the group has no fp32 master, gradient or optimiser state.
  OptimizerConfig optimizer;
  double learning_rate = 0;
  double self_critical_rate = 0;
};

/// The rules for a model's encoder, its projection, and the rest of it.
std::vector<OptimizerRule> optimizer_rules(const OptimizerSettings& settings,
                                           const ModelOutline& model);

/// For allocating a model that these rules will train.
std::vector<nn::GroupRule> group_rules(std::span<const OptimizerRule> rules);

}  // namespace limn
