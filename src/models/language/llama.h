// Llama (Touvron et al., 2023): a decoder-only Transformer with RMSNorm, rotary positions,
// grouped-query attention and SwiGLU. Some rows of its input come from an encoder.
#pragma once

#include "limn/nn/rotary.h"
#include "limn/nn/transformer_block.h"
#include "prompt_packing.h"

namespace limn {

struct LlamaSizes {
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  float epsilon = 0;
  double rope_theta = 0;
};

class Llama {
 public:
  /// `root` is the prefix of all its parameters but the output layer's.
  Llama(const nn::Scope& scope, const std::string& root, const LlamaSizes& sizes);

  /// The prefixes of the seven matrices of each layer.
  static std::vector<std::string> linear_layers(const std::string& root, const LlamaSizes& sizes);

  /// Makes the batch that `loss` reads.
  Batch to_batch(const PackedAnswers& packed) const;
  /// As `Model::loss`. Only the first `classes` logits are of tokens.
  Temporary loss(nn::Tape& tape, const nn::Value& image_rows, const DeviceBatch& answers,
                 int64_t classes, float label_smoothing) const;

  /// Reads each prompt up to its last token, which is the search's BOS.
  std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& encoded,
                                      const DecodeLimits& limits) const;

 private:
  class State;

  nn::Value embed(nn::Tape& tape, const Tensor& tokens, const nn::Value& image,
                  const Tensor& image_rows) const;
  nn::ResidualStream run_blocks(nn::Tape& tape, nn::Value x,
                                const nn::SelfAttention::Context& self) const;

  LlamaSizes sizes_;
  nn::RotaryAngles rotary_;
  nn::Embedding embedding_;
  std::vector<nn::TransformerBlock> blocks_;
  nn::LayerNorm last_norm_;
  nn::Linear output_;
};

}  // namespace limn
