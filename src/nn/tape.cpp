#include "limn/nn/tape.h"
#include <algorithm>

namespace limn::nn {

Tape::~Tape() {
  while (!entries_.empty()) drop_last();
}

bool Tape::needs_backward(std::initializer_list<Value> inputs,
                          const std::vector<Parameter*>& parameters) const {
  const auto is_trained = [&](const Parameter* p) { return p != nullptr && trains(*p); };
  return std::ranges::any_of(inputs, &Value::needs_gradient) ||
         std::ranges::any_of(parameters, is_trained);
}

void Tape::record(const Value& output, std::vector<Parameter*> parameters, Backward backward) {
  output.node_->needs_gradient = true;
  std::erase(parameters, nullptr);
  for (Parameter* parameter : parameters) ++parameter->writers;
  entries_.push_back({output, std::move(parameters), std::move(backward)});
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

Tape::Destination Tape::destination_for(const Value& input) {
  Temporary& sum = input.node_->gradient;
  if (sum) return {sum, true};
  Temporary first = device_.activation(input.shape());
  if (input.needs_gradient()) sum = first;
  return {first};
}

void Tape::backward(const std::function<void()>& after_parameters) {
  while (!entries_.empty()) {
    const Entry& entry = entries_.back();
    const bool has_parameters = !entry.parameters.empty();
    if (const Temporary gradient = std::exchange(entry.output.node_->gradient, {}))
      entry.backward(gradient);
    drop_last();
    if (has_parameters && after_parameters) after_parameters();
  }
}

void Tape::drop_last() {
  for (Parameter* parameter : entries_.back().parameters) --parameter->writers;
  entries_.pop_back();
}

}  // namespace limn::nn
