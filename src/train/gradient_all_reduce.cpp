#include "limn/train/gradient_all_reduce.h"

#include <algorithm>

namespace limn {

void GradientAllReduce::add(const nn::ParameterGroup& group) {
  for (const nn::Parameter* each : group.parameters()) {
    const nn::Parameter& parameter = *each;
    if (!parameter.trainable) continue;
    // A bias stays with its weight, since the two are done together.
    const bool overflows =
        parameter.offset > 0 && parameter.device_shape.rank() > 1 &&
        buckets_.back().gradients.bytes() + parameter.gradient.bytes() > kBucketBytes;
    if (parameter.offset == 0 || overflows) buckets_.emplace_back();
    Bucket& bucket = buckets_.back();
    bucket.parameters.push_back(&parameter);
    const int64_t first = bucket.parameters.front()->offset;
    bucket.gradients =
        group.gradients().slice(first, parameter.offset + parameter.gradient.elements() - first);
  }
}

void GradientAllReduce::begin() {
  for (Bucket& bucket : buckets_) bucket.started = false;
}

void GradientAllReduce::start_those_done() {
  for (Bucket& bucket : buckets_) {
    if (bucket.started || std::ranges::any_of(bucket.parameters, &nn::Parameter::writers)) continue;
    bucket.started = true;
    collective_.all_reduce(bucket.gradients);
  }
}

void GradientAllReduce::finish(const Tensor& also) {
  collective_.all_reduce(also);
  collective_.wait_for_all_reduces();
}

}  // namespace limn
