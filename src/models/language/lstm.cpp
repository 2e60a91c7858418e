// Show and Tell's decoder: the image is the LSTM's first input, and then come the words.
#include "limn/nn/lstm.h"

#include <fmt/format.h>

#include "limn/nn/shaping.h"
#include "parts.h"

namespace limn {
namespace {

class LstmDecoder final : public Decoder {
 public:
  LstmDecoder(const DecoderSpec& spec, const DropoutRates& dropout, nn::ParameterGroup& group)
      : dropout_(dropout.decoder), words_(spec, spec.rnn_size, dropout, group) {
    for (int64_t i = 0; i < spec.layers; ++i) {
      layers_.emplace_back(
          group, "lstm.",
          nn::Lstm::Options{.inputs = i == 0 ? spec.input_encoding_size : spec.rnn_size,
                            .units = spec.rnn_size,
                            .forget_bias = spec.forget_bias,
                            .suffix = fmt::format("_l{}", i)});
    }
  }

  nn::Value forward(nn::Tape& tape, const ImageVectors& images,
                    const CaptionTensors& captions) const override {
    nn::Value x = nn::concat_rows(tape, {nn::gather_rows(tape, images.vector, captions.images),
                                         words_.embed(tape, captions)});
    for (uint32_t i = 0; i < layers_.size(); ++i) {
      if (i > 0) x = nn::dropout(tape, x, dropout_, kBetweenLayers + i, captions.row_ids);
      x = layers_[i](tape, x, captions.step_rows);
    }
    return words_.logits(tape, nn::gather_rows(tape, x, captions.output_rows), captions.output_ids);
  }

  State start(nn::Tape& tape, const ImageVectors& images) const override {
    State state;
    for (const nn::Lstm& layer : layers_) {
      const nn::Lstm::State zero = layer.zero_state(tape.device(), images.count());
      state.of_hypotheses.insert(state.of_hypotheses.end(), {zero.hidden, zero.cell});
    }
    advance(tape, images.vector, state);
    return state;
  }

  Step step(nn::Tape& tape, const Tensor& words, State& state) const override {
    return {words_.logits(tape, advance(tape, words_.embed(tape, words), state))};
  }

 private:
  nn::Value advance(nn::Tape& tape, nn::Value x, State& state) const {
    for (size_t i = 0; i < layers_.size(); ++i) {
      nn::Value& hidden = state.of_hypotheses[2 * i];
      nn::Value& cell = state.of_hypotheses[2 * i + 1];
      const nn::Lstm::State next = layers_[i].step(tape, x, {hidden, cell});
      x = hidden = next.hidden;
      cell = next.cell;
    }
    return x;
  }

  float dropout_;
  WordLayers words_;
  std::vector<nn::Lstm> layers_;
};

}  // namespace

std::unique_ptr<Decoder> make_lstm_decoder(const DecoderSpec& spec, const DropoutRates& dropout,
                                           nn::ParameterGroup& group) {
  return std::make_unique<LstmDecoder>(spec, dropout, group);
}

}  // namespace limn
