#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "limn/nn/attention.h"
#include "limn/nn/key_value_cache.h"
#include "limn/nn/norms.h"

namespace limn::nn {

/// One pre-norm Transformer layer (Vaswani et al., 2017; Xiong et al., 2020), for encoders and
/// decoders alike: self-attention, optional cross-attention, and a feed-forward network.
class TransformerBlock {
 public:
  /// The prefixes of its parameters, which each publisher chooses. A part that is not named is left
  /// out of the block.
  struct Names {
    std::string self_norm;
    MultiHeadAttention::Names self_attention;
    std::string cross_norm;
    MultiHeadAttention::Names cross_attention;
    std::string feedforward_norm;
    std::string gate;  ///< Its activated output multiplies `expand`'s, as in SwiGLU.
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
    std::optional<ops::ActivationFunction> activation;  ///< ReLU, unless this is set.
    int64_t kv_heads = heads;
    bool has_bias = true;
    bool rms_norm = false;
    float epsilon = 1e-5F;
    float dropout = 0;  ///< On each branch. The branches take the sites from `dropout_site` on.
    uint32_t dropout_site = 0;
  };
  static constexpr uint32_t kDropoutSites = 3;

  /// Says how the input's rows form sequences. Unless `sequence_rows` or `cache` is set, each
  /// `length` rows in a row are one sequence.
  struct Context {
    int64_t length = 1;
    /// For packed sequences, int32 [sequences x length]: the row at each position of each.
    Tensor sequence_rows;
    AttentionMask mask;
    Tensor angles;  ///< For rotary position embedding.
    /// For decoding: the earlier tokens' keys and values.
    KeyValueCache* cache = nullptr;
    int64_t cache_layer = 0;
    KeyValues source;  ///< What `project_source` gave, for cross-attention.
    AttentionMask source_mask;
    Tensor row_ids;  ///< For dropout.
  };

  TransformerBlock(const Scope& scope, const Names& names, const Options& options);

  /// The cross-attention's keys and values, from an encoder's rows, `length` for each source.
  KeyValues project_source(Tape& tape, const Value& rows, int64_t length) const {
    return cross_attention_.value().project_keys_and_values(tape, rows, length);
  }
  /// The result comes with the cross-attention's weights, if there are any.
  Attended operator()(Tape& tape, Value x, const Context& context) const;

 private:
  KeyValues own_keys_and_values(Tape& tape, const Value& x, const Context& context) const;

  Value feedforward(Tape& tape, const Value& x) const;

  Options options_;
  LayerNorm self_norm_;
  MultiHeadAttention self_attention_;
  std::optional<LayerNorm> cross_norm_;
  std::optional<MultiHeadAttention> cross_attention_;
  LayerNorm feedforward_norm_;
  std::optional<Linear> gate_;
  Linear expand_;
  Linear contract_;
  std::optional<LayerScale> attention_scale_;
  std::optional<LayerScale> feedforward_scale_;
};

}  // namespace limn::nn
