// Differentiable layers. In the source each one's backward stands directly under its forward.
#pragma once

#include <cstdint>
#include <string>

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
    std::string
        suffix;  ///< Follows "weight" and "bias" in their names, as "_ih_l0" does in a GRU's.
    bool has_bias = true;
  };

  /// `name` is a prefix, and so ends in a dot.
  Linear(const Scope& scope, const std::string& name, const Options& options);
  /// Takes any shape as rows of `inputs`, and gives [rows, outputs].
  Value operator()(Tape& tape, const Value& input) const;
  /// With the padding.
  int64_t outputs() const { return weight_.device_shape[0]; }

 private:
  /// `hidden` is s A x.
  void adapter_backward(Tape& tape, const Tensor& x, const Tensor& hidden, const Tensor& gradient,
                        const Tensor& grad_input) const;

  Parameter& weight_;
  Parameter* bias_ = nullptr;
  Activation activation_;
  Parameter* lora_a_ = nullptr;
  Parameter* lora_b_ = nullptr;
  float lora_scale_;
};

class Conv2d {
 public:
  struct Options {
    int64_t inputs = 0;
    int64_t outputs = 0;
    int64_t window = 3;
    ops::ConvParams params;
    Activation activation = Activation::kNone;
    int64_t padded_inputs = inputs;
    bool bias = true;
  };

  Conv2d(const Scope& scope, const std::string& name, const Options& options);
  Value operator()(Tape& tape, const Value& input) const;
  /// The convolution and then a 2x2 max-pool. They are fused if the device can, and if no backward
  /// pass needs the map between them.
  Value with_max_pool(Tape& tape, const Value& input) const;

 private:
  ops::Conv2d op_for(const Value& input) const;
  Shape output_shape(const Value& input) const;

  Parameter& weight_;
  Parameter* bias_;
  ops::ConvParams params_;
  Activation activation_;
};

class Embedding {
 public:
  /// `adds_entries` allows `add_entry`, which reads the table in fp32.
  Embedding(const Scope& scope, const std::string& name, int64_t entries, int64_t width,
            bool adds_entries = false);
  Value operator()(Tape& tape, const Tensor& indices) const;
  /// Adds one entry to every row, without a gradient.
  Value add_entry(Tape& tape, const Value& input, int64_t index) const;

 private:
  Parameter& weight_;
};

/// Adds a learnt tensor to each run of as many values, such as a table of positions to each image.
class Offset {
 public:
  Offset(const Scope& scope, const std::string& name, const Shape& shape);

  Value operator()(Tape& tape, const Value& input) const;

 private:
  Parameter& offset_;
};

Value max_pool(Tape& tape, const Value& input, const ops::Pooling& pooling);
/// [n, h, w, c] to [n, side, side, c].
Value average_pool(Tape& tape, const Value& input, int64_t side);

/// `site` tells this use of dropout from the model's others; see `ops::RandomSource`.
Value dropout(Tape& tape, const Value& input, float probability, uint32_t site,
              const Tensor& row_ids);

}  // namespace limn::nn
