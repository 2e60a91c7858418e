// The Up-Down decoder (Anderson et al., 2018), over a grid. The attention LSTM decides where to
// attend, and the language LSTM turns the result into the next word.
#include "limn/core/error.h"
#include "limn/models/decoder.h"
#include "limn/nn/attention.h"
#include "limn/nn/lstm.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

/// The matrices of a state.
enum Part : uint8_t { kImage, kAttentionHidden, kAttentionCell, kLanguageHidden, kLanguageCell };

class UpDownDecoder final : public Decoder {
 public:
  UpDownDecoder(const DecoderConfig& c, const nn::Scope& scope)
      : Decoder(c, c.rnn_size, scope),
        attention_lstm_(scope, "attention_lstm.",
                        {c.rnn_size + 2 * c.input_encoding_size, c.rnn_size,
                         static_cast<float>(c.forget_bias)}),
        attention_(scope, "attention.", c.rnn_size, c.input_encoding_size),
        language_lstm_(
            scope, "language_lstm.",
            {c.input_encoding_size + c.rnn_size, c.rnn_size, static_cast<float>(c.forget_bias)}) {}

  nn::Value forward(nn::Tape& tape, const Encoded& images,
                    const CaptionTensors& captions) const override {
    const nn::KeyValues grid =
        attention_.project_keys_and_values(tape, images.sequence, images.length);
    const nn::Value words = embed(tape, captions);
    std::vector<nn::Value> state =
        first_state(tape.device(), nn::gather_rows(tape, images.pooled, captions.images));

    // Step 0 computes nothing here, but `output_rows` counts its rows.
    std::vector<nn::Value> outputs{state[kLanguageHidden]};
    int64_t first = 0;
    for (const int64_t rows : std::span(captions.step_rows).subspan(1)) {
      for (nn::Value& part : state) part = nn::slice_rows(tape, part, 0, rows);
      advance(tape, nn::slice_rows(tape, words, first, rows), grid,
              {captions.images.slice(0, rows)}, state);
      outputs.push_back(state[kLanguageHidden]);
      first += rows;
    }
    return nn::gather_rows(tape, nn::concat_rows(tape, outputs), captions.output_rows);
  }

  std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& images,
                                      const DecodeLimits& /*limits*/) const override {
    nn::Tape inference(device);
    const nn::KeyValues grid =
        attention_.project_keys_and_values(inference, images.sequence, images.length);
    return std::make_unique<RecurrentState>(
        device, first_state(device, images.pooled),
        [this, grid](nn::Tape& tape, const Tensor& tokens, std::vector<nn::Value>& state) {
          const Temporary weights = advance(tape, embed(tape, tokens), grid, {}, state);
          return DecoderState::Step{logits(tape, state[kLanguageHidden]), weights};
        });
  }

 private:
  std::vector<nn::Value> first_state(nn::Device& device, const nn::Value& images) const {
    const nn::Lstm::State zero = attention_lstm_.zero_state(device, images.shape()[0]);
    return {images, zero.hidden, zero.cell, zero.hidden, zero.cell};
  }

  /// Returns the attention's weights.
  Temporary advance(nn::Tape& tape, const nn::Value& word, const nn::KeyValues& grid,
                    const nn::AttentionMask& mask, std::vector<nn::Value>& state) const {
    const nn::Lstm::State top = attention_lstm_.step(
        tape, nn::concat_columns(tape, {state[kLanguageHidden], state[kImage], word}),
        {state[kAttentionHidden], state[kAttentionCell]});
    const nn::Attended attended = attention_(tape, top.hidden, grid, mask);
    const nn::Lstm::State language =
        language_lstm_.step(tape, nn::concat_columns(tape, {attended.result, top.hidden}),
                            {state[kLanguageHidden], state[kLanguageCell]});
    state = {state[kImage], top.hidden, top.cell, language.hidden, language.cell};
    return attended.weights;
  }

  nn::Lstm attention_lstm_;
  nn::AdditiveAttention attention_;
  nn::Lstm language_lstm_;
};

void resolve(DecoderConfig& config, int /*max_length*/) {
  if (config.num_layers != 0 && config.num_layers != 2)
    throw UsageError("``decoder`` attention always has two layers; leave ``num_layers`` out");
  config.num_layers = 2;
}

}  // namespace

DecoderFamily up_down_family() {
  return {
      "attention", {"rnn_size", "forget_bias", "grid_size"}, resolve, make_decoder<UpDownDecoder>};
}

}  // namespace limn
