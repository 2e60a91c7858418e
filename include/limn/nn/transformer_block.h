#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "limn/nn/attention.h"

#include "limn/nn/norms.h"

namespace limn::nn {

/// One Transformer layer (Vaswani et al., 2017), for encoders and decoders alike: self-attention,
/// optional cross-attention, and a feed-forward network.
class TransformerBlock {
 public:
  /// The prefixes of its parameters, which each publisher chooses. A part that is not named is left
  /// out of the block.
  struct Names {
    std::string self_norm;
    AttentionNames self_attention;
    std::string cross_norm;
    AttentionNames cross_attention;
    std::string feedforward_norm;
    std::string gate;  ///< With it, the activation is SwiGLU.
    std::string expand;
    std::string contract;
    /// The whole names of two LayerScale gains.
    std::string attention_scale;
    std::string feedforward_scale;
  };

  struct Options {
    int64_t width = 0;
    int64_t heads = 0;
    int64_t feedforward_size = 0;
    std::optional<ops::ActivationFunction> activation;  ///< ReLU, unless this or a gate is set.
    int64_t kv_heads = heads;
    bool has_bias = true;
    bool rms_norm = false;
    float epsilon = 1e-5F;
    float dropout = 0;  ///< On each branch. The branches take the sites from `dropout_site` on.
    uint32_t dropout_site = 0;
    /// Normalises each sum, as the paper does, and not each branch's input (Xiong et al., 2020).
    bool normalizes_after = false;
  };
  static constexpr uint32_t kDropoutSites = 3;

  struct Context {
    SelfAttention::Context self;
    CrossAttention::Source source;
    Tensor row_ids;  ///< For dropout.
  };

  /// The names for a model that has no publisher but limn.
  static Names own_names(const std::string& prefix, bool has_cross_attention);

  TransformerBlock(const Scope& scope, const Names& names, const Options& options);

  /// The cross-attention's keys and values, from an encoder's rows, `length` for each source.
  KeyValues project_source(Tape& tape, const Value& rows, int64_t length) const {
    return cross_attention_.value().project(tape, rows, length);
  }
  void operator()(Tape& tape, ResidualStream& stream, const Context& context) const;

 private:
  Value feedforward(Tape& tape, const Value& x) const;

  Options options_;
  bool is_gated_;
  LayerNorm self_norm_;
  SelfAttention self_attention_;
  std::optional<LayerNorm> cross_norm_;
  std::optional<CrossAttention> cross_attention_;
  LayerNorm feedforward_norm_;
  Linear expand_;  ///< After the gate, if there is one.
  Linear contract_;
  Parameter* attention_scale_;
  Parameter* feedforward_scale_;
};

}  // namespace limn::nn
