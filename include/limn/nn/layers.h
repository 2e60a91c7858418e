// Differentiable layers. In the source each one's backward stands directly under its forward.
#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/linear.h"
#include "limn/nn/tape.h"

namespace limn::nn {

class FrozenBatchNorm;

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
  /// The convolution, which must have no bias, and then `norm`. Without a backward pass, a GPU
  /// folds the normalisation into the filter, and so writes the map only once.
  Value with_norm(Tape& tape, const Value& input, const FrozenBatchNorm& norm,
                  Activation activation, const Value& residual) const;

 private:
  ops::Conv2d op_for(const Value& input) const;
  Shape output_shape(const Value& input) const;
  /// `gradient` is that of the products, before any bias or activation.
  void backward(Tape& tape, const Value& input, const Tensor& gradient) const;

  Parameter& weight_;
  Parameter* bias_;
  ops::ConvParams params_;
  Activation activation_;
};

/// A ViT's first layer: a convolution whose stride is its window. It is run as a product, so that
/// its gradient gets tensor cores too. The pixels get no gradient.
class PatchEmbedding {
 public:
  PatchEmbedding(const Scope& scope, const std::string& name, int64_t side, int64_t width);
  /// From [n, h, w, channels] to [n, h / side, w / side, width].
  Value operator()(Tape& tape, const Value& images) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
};

class Embedding {
 public:
  /// `adds_entries` allows `add_entry`, which reads the table in fp32.
  Embedding(const Scope& scope, const std::string& name, int64_t entries, int64_t width,
            bool adds_entries = false);
  /// Shares another layer's matrix, as tied embeddings do.
  explicit Embedding(Parameter& table) : weight_(table) {}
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
