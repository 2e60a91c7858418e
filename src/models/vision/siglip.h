// SigLIP's Vision Transformer (Zhai et al., 2023). It has no class token.
#pragma once

#include "limn/nn/transformer_block.h"

namespace limn {

struct SiglipSizes {
  int64_t patch = 0;
  int64_t side = 0;  ///< Of the grid of patches.
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  float epsilon = 0;
};

class SiglipTower {
 public:
  /// `root` is the prefix of its parameters.
  SiglipTower(const nn::Scope& scope, const std::string& root, const SiglipSizes& sizes);

  /// From [images, size, size, channels] to [images x side x side, width].
  nn::Value operator()(nn::Tape& tape, const nn::Value& images) const;

 private:
  int64_t cells_;
  int64_t width_;
  nn::PatchEmbedding patches_;
  nn::Offset positions_;
  std::vector<nn::TransformerBlock> blocks_;
  nn::LayerNorm last_norm_;
};

}  // namespace limn
