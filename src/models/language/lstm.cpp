// Show and Tell's decoder: the image is the LSTM's first input, and then come the words.
#include "limn/nn/lstm.h"

#include <fmt/format.h>

#include "limn/models/decoder.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

class LstmDecoder final : public Decoder {
 public:
  LstmDecoder(const DecoderConfig& config, const nn::Scope& scope)
      : Decoder(config, config.rnn_size, scope), dropout_(static_cast<float>(config.drop_prob_lm)) {
    for (int64_t i = 0; i < config.num_layers; ++i) {
      layers_.emplace_back(
          scope, "lstm.",
          nn::Lstm::Options{.inputs = i == 0 ? config.input_encoding_size : config.rnn_size,
                            .units = config.rnn_size,
                            .forget_bias = static_cast<float>(config.forget_bias),
                            .suffix = fmt::format("_l{}", i)});
    }
  }

  nn::Value forward(nn::Tape& tape, const Encoded& images,
                    const CaptionTensors& captions) const override {
    nn::Value x = nn::concat_rows(
        tape, {nn::gather_rows(tape, images.pooled, captions.images), embed(tape, captions)});
    for (uint32_t i = 0; i < layers_.size(); ++i) {
      if (i > 0) x = nn::dropout(tape, x, dropout_, kBetweenLayers + i, captions.row_ids);
      x = layers_[i](tape, x, captions.step_rows);
    }
    return nn::gather_rows(tape, x, captions.output_rows);
  }

  std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& images,
                                      const DecodeLimits& /*limits*/) const override {
    std::vector<nn::Value> first;
    for (const nn::Lstm& layer : layers_) {
      const nn::Lstm::State zero = layer.zero_state(device, images.count);
      first.insert(first.end(), {zero.hidden, zero.cell});
    }
    nn::Tape inference(device);
    advance(inference, images.pooled, first);
    return std::make_unique<RecurrentState>(
        device, std::move(first),
        [this](nn::Tape& tape, const NextTokens& next, std::vector<nn::Value>& state) {
          return DecoderState::Step{logits(tape, advance(tape, embed(tape, next.tokens), state))};
        });
  }

 private:
  /// `state` has each layer's hidden state and then its cell.
  nn::Value advance(nn::Tape& tape, nn::Value x, std::vector<nn::Value>& state) const {
    for (size_t i = 0; i < layers_.size(); ++i) {
      const nn::Lstm::State next =
          layers_[i].step(tape.device(), x, {state[2 * i], state[2 * i + 1]});
      x = state[2 * i] = next.hidden;
      state[2 * i + 1] = next.cell;
    }
    return x;
  }

  float dropout_;
  std::vector<nn::Lstm> layers_;
};

void resolve(DecoderConfig& config, int /*max_length*/) {
  if (config.num_layers == 0) config.num_layers = 1;
}

}  // namespace

DecoderFamily lstm_family() {
  return {"lstm", {"rnn_size", "forget_bias"}, resolve, make_decoder<LstmDecoder>};
}

}  // namespace limn
