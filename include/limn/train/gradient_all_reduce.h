#pragma once

#include <span>
#include <vector>

#include "limn/nn/parameters.h"

namespace limn {

/// Sums gradients over the ranks in buckets, each as soon as the backward pass is done with it.
/// That order follows from the architecture alone, so it is the same on every rank.
class GradientAllReduce {
 public:
  /// A bucket of this size makes a message's latency negligible.
  static constexpr size_t kBucketBytes = size_t{16} << 20;

  explicit GradientAllReduce(Collective& collective) : collective_(collective) {}
  GradientAllReduce(const GradientAllReduce&) = delete;
  GradientAllReduce& operator=(const GradientAllReduce&) = delete;
  ~GradientAllReduce() { collective_.abort_all_reduces(); }

  /// Call this when a group starts to be trained.
  void add(const nn::ParameterGroup& group);

  /// Call this before the backward pass of a step's last micro-batch.
  void begin();
  void start_those_done();
  /// All-reduces `also`, which is the loss, and makes later work on the device wait for every sum.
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
