#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "limn/nn/tape.h"

namespace limn::nn {

enum class Activation : uint8_t { kNone, kRelu };

/// Uniform within 1 / sqrt(fan_in), as in Torch. PyTorch's recurrent cells pass their hidden size.
Initializer torch_uniform(int64_t fan_in);
/// He et al.'s, which keeps the scale of activations through a deep stack of ReLUs.
Initializer he_normal(int64_t fan_in);

/// If its scope gives it an adapter, it has PEFT's two matrices too, and computes W x + s B A x.
class Linear {
 public:
  struct Options {
    int64_t inputs = 0;
    int64_t outputs = 0;
    Activation activation = Activation::kNone;
    Initializer weight = torch_uniform(inputs);
    Initializer bias = torch_uniform(inputs);
    int64_t output_multiple = 1;  ///< The output's columns are padded to this.
    /// Follows "weight" and "bias" in their names, as "_ih_l0" does in a GRU's.
    std::string suffix;
    bool has_bias = true;
  };

  /// `name` is a prefix, and so ends in a dot.
  Linear(const Scope& scope, const std::string& name, const Options& options);
  /// Adds another layer that reads the same input, and whose columns follow in the output. Each
  /// keeps its own parameters, but a GPU runs them as one product. All share the first's
  /// activation.
  Linear& stack(const Scope& scope, const std::string& name, const Options& options);

  /// Takes any shape as rows of `inputs`, and gives [rows, outputs].
  Value operator()(Tape& tape, const Value& input) const;
  /// With the padding.
  int64_t outputs() const { return outputs_; }
  ops::ProductPrecision precision() const { return parts_.front().weight->product_precision; }

  // These are the layer's products without any adapter or activation, for a loop that has its own
  // backward pass. The tensors may be strided.
  void apply(Device& device, const Tensor& x, const Tensor& y) const;
  void pass_back(Device& device, const Tensor& gradient, const Tensor& grad_x, bool add) const;
  void add_gradients(Tape& tape, const Tensor& x, const Tensor& gradient) const;
  std::vector<Parameter*> parameters() const;

 private:
  struct Part {
    Parameter* weight = nullptr;
    Parameter* bias = nullptr;
    Parameter* lora_a = nullptr;
    Parameter* lora_b = nullptr;
    int64_t first_column = 0;
  };
  class Run;

  std::vector<Run> runs(const Device& device) const;
  /// Returns s A x for each run, or nothing for one without adapters.
  std::vector<Temporary> apply_adapters(Device& device, const Tensor& x, const Tensor& y) const;
  void adapters_backward(Tape& tape, const Tensor& x, std::span<const Temporary> hiddens,
                         const Tensor& gradient, const Tensor& grad_x) const;

  std::vector<Part> parts_;
  int64_t outputs_ = 0;
  Activation activation_;
  float lora_scale_;
};

}  // namespace limn::nn
