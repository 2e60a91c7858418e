#pragma once

#include <span>
#include <vector>

#include "limn/nn/parameters.h"

namespace limn {

/// Sums gradients over the ranks in buckets, each as soon as the backward pass is done with it.
/// That order follows from the architecture alone, so it is the same on every rank.
class GradientSums {
 public:
  /// Large enough that a message's latency does not count.
  static constexpr size_t kBucketBytes = size_t{16} << 20;

  explicit GradientSums(Collective& collective) : collective_(collective) {}
  GradientSums(const GradientSums&) = delete;
  GradientSums& operator=(const GradientSums&) = delete;
  ~GradientSums() { collective_.abandon_sums(); }

  /// When it starts to be trained.
  void add(const nn::ParameterGroup& group);

  /// Before a backward pass that ends a step.
  void begin();
  void start_those_done();
  /// Sums `also` too. Later work waits for them all.
  void finish(const Tensor& also);

 private:
  struct Bucket {
    std::vector<const nn::Parameter*> parameters;
    Tensor gradients;
    bool started = false;
  };

  Collective& collective_;
  std::vector<Bucket> buckets_;
};

}  // namespace limn
