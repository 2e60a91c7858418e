#pragma once

#include <memory>

#include "limn/models/decoder.h"
#include "limn/models/encoder.h"
#include "limn/nn/layers.h"

namespace limn {

/// The two ends that every decoder has: from words, and back to them. Row ids are for dropout, so
/// decoding needs none.
class WordLayers {
 public:
  WordLayers(const DecoderSpec& spec, int64_t state_size, const DropoutRates& dropout,
             nn::ParameterGroup& group)
      : dropout_(dropout),
        embedding_(group, "embedding.", spec.classes, spec.input_encoding_size),
        output_(group, "output.",
                {.inputs = state_size,
                 .outputs = spec.classes,
                 .bias = output_bias(spec, state_size),
                 .output_multiple = group.device().info().tile}) {}

  nn::Value embed(nn::Tape& tape, const Tensor& words, const Tensor& row_ids = {}) const {
    return nn::dropout(tape, embedding_(tape, words), dropout_.embedding, kAfterEmbedding, row_ids);
  }
  /// All the input rows after step 0.
  nn::Value embed(nn::Tape& tape, const CaptionTensors& captions) const {
    return embed(tape, captions.words,
                 captions.row_ids.slice(captions.step_rows[0], captions.words.elements()));
  }
  nn::Value logits(nn::Tape& tape, const nn::Value& states, const Tensor& row_ids = {}) const {
    return output_(tape, nn::dropout(tape, states, dropout_.decoder, kAfterDecoder, row_ids));
  }

 private:
  static nn::Initializer output_bias(const DecoderSpec& spec, int64_t state_size) {
    if (spec.output_bias.empty()) return nn::torch_uniform(state_size);
    return {.shift = [values = spec.output_bias](int64_t i) { return values[i]; }};
  }

  DropoutRates dropout_;
  nn::Embedding embedding_;
  nn::Linear output_;
};

using DecoderMaker = std::unique_ptr<Decoder>(const DecoderSpec&, const DropoutRates&,
                                              nn::ParameterGroup&);
DecoderMaker make_lstm_decoder;
DecoderMaker make_up_down_decoder;
DecoderMaker make_transformer_decoder;

}  // namespace limn
