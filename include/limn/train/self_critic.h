// Self-critical training (Rennie et al., 2017), with the other samples' mean as the baseline (Luo,
// 2020). It only rewrites the batch: the step is the usual one, with advantages as weights.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "limn/cluster/cluster.h"
#include "limn/data/batch.h"
#include "limn/decoding/search.h"
#include "limn/train/model.h"

namespace limn {

class SelfCritic {
 public:
  /// Scores the samples of one of the data set's images.
  using Judge =
      std::function<std::vector<double>(int64_t image, std::span<const Hypothesis> samples)>;

  SelfCritic(const Model& model, const TrainSettings& settings, Judge judge,
             const Cluster& cluster = Cluster::alone())
      : model_(model), settings_(settings), judge_(std::move(judge)), cluster_(cluster) {}

  /// Replaces the batch's captions with samples, which last until the next call, and returns the
  /// mean reward of all the ranks'. `cache` is what the batch's `cache_rows` point into.
  double roll_out(Batch& batch, int64_t iteration, const Tensor& cache = {});

  /// Describes the samples since the last call. Empty if there were none.
  std::string take_summary();

 private:
  struct Sums {
    double samples = 0;
    double reward = 0;
    double distance = 0;  ///< From the baseline.
    double dangling = 0;

    Sums operator+(const Sums& other) const {
      return {samples + other.samples, reward + other.reward, distance + other.distance,
              dangling + other.dangling};
    }
  };

  void draw_samples(const Batch& batch, int64_t iteration, const Tensor& cache);

  const Model& model_;
  const TrainSettings& settings_;
  Judge judge_;
  const Cluster& cluster_;
  std::vector<std::vector<Hypothesis>> samples_;
  Sums sums_;
};

}  // namespace limn
