#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "limn/nn/parameters.h"
#include "limn/train/run_state.h"

namespace limn {

/// The names that `optim` and `cnn_optim` take.
std::vector<std::string> optimizer_names();

struct OptimizerConfig {
  std::string name;
  double alpha = 0;
  double beta = 0;
  double epsilon = 0;
  double weight_decay = 0;
  double l1_decay = 0;
  double clip = 0;
  double max_norm = 0;
  double average_decay = 0;
  /// These two are divided by the number of weights, and added to the decays above.
  double mean_l1_decay = 0;
  double mean_l2_decay = 0;
};

/// Updates one group of parameters. Making it unfreezes the group.
class Optimizer {
 public:
  Optimizer(nn::ParameterGroup& group, const OptimizerConfig& config);

  static constexpr int64_t kRates = 2;

  /// Advances the step count. Returns the learning rate with Adam's bias correction, and then the
  /// plain one.
  std::array<float, kRates> next_rates(double rate);
  /// What all the groups' updates share. Both are on the device.
  struct Gradient {
    Tensor squared_norm;  ///< The weights change only if this is finite.
    Tensor loss_scale;    ///< May be absent.
  };
  /// Updates the parameters but those that are updated late.
  void update(const Tensor& rates, const Gradient& whole) const;
  /// Starts the update of the rest, beside the next step. It cannot be a part of a CUDA graph.
  void update_late(const Gradient& whole) const;
  /// Moves the average towards the weights, after both updates. It cannot be in a CUDA graph
  /// either.
  void update_average() const;
  /// Forgets all earlier gradients.
  void restart();

  nn::ParameterGroup& group() const { return group_; }
  OptimizerProgress progress() const { return {config_.name, steps_}; }
  void continue_from(int64_t steps) { steps_ = steps; }
  /// The weights' moving average; absent unless the config asks for one.
  const Tensor& average() const { return average_.tensor(); }
  /// "momentum", "squares" and "average", where it has them. Each spans the group.
  std::map<std::string, Tensor> state() const;

 private:
  ops::OptimizerStep step_for(int64_t first, int64_t count, const Tensor& rates,
                              const Gradient& whole) const;

  nn::ParameterGroup& group_;
  OptimizerConfig config_;
  ops::UpdateRule rule_;
  int64_t steps_ = 0;
  Buffer momentum_;
  Buffer squares_;
  Buffer average_;
  int64_t first_late_;  ///< Where the late parameters begin in the group.
  Buffer late_rates_;   ///< Their rates, which must outlive the step's upload.
};

}  // namespace limn
