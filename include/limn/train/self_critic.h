// Self-critical training (Rennie et al., 2017), with the other samples' mean as the baseline (Luo,
// 2020). It only replaces a batch's targets: the step is the usual one, with advantages as weights.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "limn/cluster/cluster.h"
#include "limn/train/step_batch.h"

namespace limn {

/// Scores the samples of one of the data set's images.
using RewardFn =
    std::function<std::vector<double>(int64_t image, std::span<const Hypothesis> samples)>;

class SelfCritic {
 public:
  SelfCritic(Model& model, const StepSettings& step, RewardFn reward,
             const Cluster& cluster = Cluster::alone())
      : model_(model), step_(step), reward_(std::move(reward)), cluster_(cluster) {}

  /// Returns the batch with samples as its targets.
  StepBatch roll_out(StepBatch batch, int64_t iteration);
  /// The mean reward of the last batch's samples, over all the ranks.
  double mean_reward() const { return mean_reward_; }
  /// Describes the samples since the last call. Empty if there were none.
  std::string take_summary();

 private:
  struct Sums {
    double samples = 0;
    double reward = 0;
    double distance = 0;  ///< The sum of the absolute advantages.
    double dangling = 0;

    Sums operator+(const Sums& other) const {
      return {samples + other.samples, reward + other.reward, distance + other.distance,
              dangling + other.dangling};
    }
  };

  Hypotheses draw_samples(const StepBatch& batch, int64_t iteration) const;

  Model& model_;
  StepSettings step_;
  RewardFn reward_;
  const Cluster& cluster_;
  Sums sums_;
  double mean_reward_ = 0;
};

}  // namespace limn
