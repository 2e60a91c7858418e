#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "limn/models/decoder.h"
#include "limn/models/encoder.h"
#include "limn/nn/layers.h"

namespace limn {

struct Architecture {
  Preprocessing preprocessing;
  EncoderSpec encoder;
  DecoderSpec decoder;
};

/// A batch of images on the device: pixels with their crops, or else features computed before.
struct ImageTensors {
  Temporary pixels;        ///< uint8 [images, 3, size, size]
  Temporary corners;       ///< int32 [images, 2]
  Temporary features;      ///< real [any number, feature_size]
  Temporary feature_rows;  ///< int32 [images]: which of those
  Temporary ids;           ///< int32 [images]: each one's place in the whole batch, for dropout
};

/// Encoder, projection and decoder (Vinyals et al., 2015, as NeuralTalk2 builds it).
class Captioner {
 public:
  /// All weights start at zero, and frozen.
  Captioner(nn::Device& device, const Architecture& architecture, DropoutRates dropout = {});

  /// [images, feature_size]: the encoder's vector, then its pooled grid if the decoder reads that.
  /// Every pass begins here, so this brings in the borrowed weights that the pass will use.
  nn::Value features(nn::Tape& tape, const ImageTensors& images);
  /// The vectors that the decoder reads.
  ImageVectors project(nn::Tape& tape, const nn::Value& features, const Tensor& image_ids) const;
  /// Both, without training.
  ImageVectors encode(const ImageTensors& images);
  const Decoder& decoder() const { return *decoder_; }

  /// On a CPU, frees the memory that running the encoder took.
  void evict_encoder();

  nn::Device& device() const { return encoder_group_.device(); }
  const Architecture& architecture() const { return architecture_; }
  int64_t vector_size() const { return encoder_->sizes().vector; }
  /// Never finer than the encoder's own.
  int64_t grid_side() const {
    return std::min(architecture_.decoder.grid_size, encoder_->sizes().grid_side);
  }
  int64_t grid_elements() const {
    return grid_side() * grid_side() * encoder_->sizes().grid_channels;
  }
  int64_t feature_size() const { return vector_size() + grid_elements(); }

  nn::ParameterGroup& encoder_group() { return encoder_group_; }
  nn::ParameterGroup& projection_group() { return projection_group_; }
  nn::ParameterGroup& decoder_group() { return decoder_group_; }
  std::array<nn::ParameterGroup*, 3> groups() {
    return {&encoder_group_, &projection_group_, &decoder_group_};
  }

  /// Counted as NeuralTalk2 does, with the projection as part of the CNN.
  int64_t cnn_parameter_count() const;
  int64_t lm_parameter_count() const { return decoder_group_.parameter_count(); }

 private:
  Architecture architecture_;
  DropoutRates dropout_;
  nn::ParameterGroup encoder_group_;
  nn::ParameterGroup projection_group_;
  nn::ParameterGroup decoder_group_;
  std::unique_ptr<Encoder> encoder_;
  nn::Linear projection_;
  std::optional<nn::Linear> grid_projection_;
  std::unique_ptr<Decoder> decoder_;
};

}  // namespace limn
