#include "limn/train/gradient_sums.h"

#include <algorithm>

namespace limn {

void GradientSums::add(const nn::ParameterGroup& group) {
  for (const nn::Parameter& parameter : group.parameters()) {
    if (!parameter.learnt) continue;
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

void GradientSums::begin() {
  for (Bucket& bucket : buckets_) bucket.started = false;
}

void GradientSums::start_those_done() {
  for (Bucket& bucket : buckets_) {
    if (bucket.started || std::ranges::any_of(bucket.parameters, &nn::Parameter::writers)) continue;
    bucket.started = true;
    collective_.start_sum(bucket.gradients);
  }
}

void GradientSums::finish(const Tensor& also) {
  collective_.start_sum(also);
  collective_.finish_sums();
}

}  // namespace limn
