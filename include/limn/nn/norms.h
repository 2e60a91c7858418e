// Layers that scale each column, with PyTorch's parameters.
#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/layers.h"

namespace limn::nn {

/// A Transformer's residual stream, which is x + gain * branch. The last branch is left for the
/// next normalisation to add, in the same pass.
struct ResidualStream {
  Value x;
  Value branch;               ///< May be absent.
  Parameter* gain = nullptr;  ///< For LayerScale (Touvron et al., 2021).
};

class LayerNorm {
 public:
  /// With `rms` it is RMSNorm (Zhang and Sennrich, 2019), which has no mean and no bias.
  LayerNorm(const Scope& scope, const std::string& name, int64_t width, float epsilon = 1e-5F,
            bool rms = false);
  Value operator()(Tape& tape, const Value& input) const;
  /// Adds the stream's branch to it, and returns the sum normalised.
  Value operator()(Tape& tape, ResidualStream& stream) const;

 private:
  Parameter& gain_;
  Parameter* bias_;  ///< Null for RMSNorm.
  float epsilon_;
};

/// Batch normalisation by its stored statistics, in training too. So an image's features never
/// depend on its batch. The gain and the bias are learnt.
class FrozenBatchNorm {
 public:
  FrozenBatchNorm(const Scope& scope, const std::string& name, int64_t channels,
                  float first_gain = 1);
  /// `residual`, if given, is added before the activation.
  Value operator()(Tape& tape, const Value& input, Activation activation,
                   const Value& residual = {}) const;

  ops::BatchNorm statistics() const;
  const Tensor& bias() const { return bias_.master; }
  bool trains(const Tape& tape) const { return tape.trains(gain_) || tape.trains(bias_); }

 private:
  Parameter& gain_;
  Parameter& bias_;
  Parameter& mean_;
  Parameter& variance_;
};

}  // namespace limn::nn
