#include "limn/nn/tape.h"

namespace limn::nn {

void Tape::record(const Value& output, Backward backward) {
  output.node_->needs_gradient = true;
  entries_.push_back({output, std::move(backward)});
}

void Tape::add_gradient(const Value& input, const Temporary& gradient) {
  if (!input.needs_gradient()) return;
  Temporary& sum = input.node_->gradient;
  if (sum) {
    device_.run(ops::Copy{.in = gradient, .out = sum, .add = true});
  } else {
    sum = {gradient.reshape(input.shape()), gradient.lease};
  }
}

void Tape::add_copy_of_gradient(const Value& input, const Tensor& gradient) {
  if (!input.needs_gradient()) return;
  Temporary& sum = input.node_->gradient;
  const bool add = static_cast<bool>(sum);
  if (!add) sum = device_.temporary(gradient.type, input.shape());
  device_.run(ops::Copy{.in = gradient, .out = sum, .add = add});
}

const Temporary& Tape::gradient_of(const Value& value) {
  Temporary& sum = value.node_->gradient;
  if (!sum) sum = device_.zeros(value.tensor().type, value.shape());
  return sum;
}

void Tape::backward() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const Entry& entry = entries_.back();
    const Temporary gradient = std::exchange(entry.output.node_->gradient, {});
    if (gradient) entry.backward(gradient);
  }
}

}  // namespace limn::nn
