#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "limn/nn/device.h"
#include "limn/nn/parameters.h"

namespace limn::nn {

/// An activation and, during the backward pass, its gradient. Copies share both.
class Value {
 public:
  Value() = default;
  explicit Value(Temporary tensor) : node_(std::make_shared<Node>(Node{std::move(tensor)})) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Temporary& tensor() const { return node_->tensor; }
  const Shape& shape() const { return node_->tensor.shape; }
  bool needs_gradient() const { return node_ != nullptr && node_->needs_gradient; }

 private:
  friend class Tape;
  struct Node {
    Temporary tensor;
    Temporary gradient;
    bool needs_gradient = false;
  };
  std::shared_ptr<Node> node_;
};

/// One forward pass. Each layer runs at once, and appends its backward if anything at or before it
/// is being trained. So a frozen encoder records nothing, and its activations go as they are used.
class Tape {
 public:
  /// For inference: no gradients and no dropout.
  explicit Tape(Device& device) : device_(device) {}
  /// For training, with the key of this step's random numbers.
  Tape(Device& device, const Tensor& random_key, bool with_dropout = true)
      : device_(device), random_key_(random_key), drops_(with_dropout) {}
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  Device& device() const { return device_; }
  bool training() const { return static_cast<bool>(random_key_); }
  bool drops() const { return drops_; }
  const Tensor& random_key() const { return random_key_; }
  bool trains(const Parameter& parameter) const { return training() && parameter.gradient; }

  /// Whether a layer with these inputs and parameters must record its backward. Null parameters are
  /// ignored.
  bool needs_backward(std::initializer_list<Value> inputs,
                      const std::vector<Parameter*>& parameters) const;

  /// `backward` is given the gradient of `output`, which it may overwrite.
  using Backward = std::function<void(const Temporary& gradient)>;
  /// `backward` writes the gradients of `parameters`. Null ones are ignored.
  void record(const Value& output, std::vector<Parameter*> parameters, Backward backward);
  void record(const Value& output, Backward backward) { record(output, {}, std::move(backward)); }
  /// Adds to the gradient of `input`. The tape may keep `gradient` itself, and write to it later.
  void add_gradient(const Value& input, const Temporary& gradient);
  /// The same for a gradient that the caller still needs.
  void add_copy_of_gradient(const Value& input, const Tensor& gradient);
  /// The gradient of `value` so far, for a layer that adds to only a part of it. It starts at zero.
  const Temporary& gradient_of(const Value& value);
  /// For an op that can either write a gradient or add to it, which saves a pass.
  struct Destination {
    Temporary tensor;
    bool add = false;
  };
  Destination destination_for(const Value& input);

  /// Runs the recorded steps in reverse, letting go of each one's activations as it passes.
  /// `after_parameters` is called after each step that has any.
  void backward(const std::function<void()>& after_parameters = {});

 private:
  struct Entry {
    Value output;
    std::vector<Parameter*> parameters;
    Backward backward;
  };

  void drop_last();

  Device& device_;
  Tensor random_key_;
  bool drops_ = false;
  std::vector<Entry> entries_;
};

}  // namespace limn::nn
