// The Up-Down decoder (Anderson et al., 2018), over a grid: one LSTM decides where to look, and a
// second turns what it saw into the next word.
#include "limn/nn/attention.h"
#include "limn/nn/lstm.h"
#include "limn/nn/shaping.h"
#include "parts.h"

namespace limn {
namespace {

/// Of a state's matrices.
enum Part : uint8_t { kImage, kLookingHidden, kLookingCell, kSpeakingHidden, kSpeakingCell };

class UpDownDecoder final : public Decoder {
 public:
  UpDownDecoder(const DecoderSpec& spec, const DropoutRates& dropout, nn::ParameterGroup& group)
      : words_(spec, spec.rnn_size, dropout, group),
        looking_(group, "attention_lstm.",
                 {spec.rnn_size + 2 * spec.input_encoding_size, spec.rnn_size, spec.forget_bias}),
        attention_(group, "attention.", spec.rnn_size, spec.input_encoding_size),
        speaking_(group, "language_lstm.",
                  {spec.input_encoding_size + spec.rnn_size, spec.rnn_size, spec.forget_bias}) {}

  nn::Value forward(nn::Tape& tape, const ImageVectors& images,
                    const CaptionTensors& captions) const override {
    const nn::KeyValues grid = attention_.project_keys_and_values(tape, images.grid, images.cells);
    const nn::Value words = words_.embed(tape, captions);
    std::vector<nn::Value> state =
        first_state(tape, nn::gather_rows(tape, images.vector, captions.images));
    // Step 0 has nothing to do here, but its rows count.
    std::vector<nn::Value> outputs{state[kSpeakingHidden]};
    int64_t first = 0;
    for (const int64_t rows : std::span(captions.step_rows).subspan(1)) {
      for (nn::Value& part : state) part = nn::slice_rows(tape, part, 0, rows);
      advance(tape, nn::slice_rows(tape, words, first, rows), grid,
              {captions.images.slice(0, rows)}, state);
      outputs.push_back(state[kSpeakingHidden]);
      first += rows;
    }
    const nn::Value x = nn::gather_rows(tape, nn::concat_rows(tape, outputs), captions.output_rows);
    return words_.logits(tape, x, captions.output_ids);
  }

  State start(nn::Tape& tape, const ImageVectors& images) const override {
    const nn::KeyValues grid = attention_.project_keys_and_values(tape, images.grid, images.cells);
    return {first_state(tape, images.vector), {grid.keys, grid.values}, images.cells};
  }

  Step step(nn::Tape& tape, const Tensor& words, State& state) const override {
    const nn::KeyValues grid{state.of_images[0], state.of_images[1], state.cells};
    const Temporary weights =
        advance(tape, words_.embed(tape, words), grid, {}, state.of_hypotheses);
    return {words_.logits(tape, state.of_hypotheses[kSpeakingHidden]), weights};
  }

 private:
  std::vector<nn::Value> first_state(nn::Tape& tape, const nn::Value& images) const {
    const nn::Lstm::State zero = looking_.zero_state(tape.device(), images.shape()[0]);
    return {images, zero.hidden, zero.cell, zero.hidden, zero.cell};
  }

  /// Returns the attention's weights.
  Temporary advance(nn::Tape& tape, const nn::Value& word, const nn::KeyValues& grid,
                    const nn::AttentionMask& mask, std::vector<nn::Value>& state) const {
    const nn::Lstm::State looking =
        looking_.step(tape, nn::concat_columns(tape, {state[kSpeakingHidden], state[kImage], word}),
                      {state[kLookingHidden], state[kLookingCell]});
    const nn::Attended seen = attention_(tape, looking.hidden, grid, mask);
    const nn::Lstm::State speaking =
        speaking_.step(tape, nn::concat_columns(tape, {seen.result, looking.hidden}),
                       {state[kSpeakingHidden], state[kSpeakingCell]});
    state = {state[kImage], looking.hidden, looking.cell, speaking.hidden, speaking.cell};
    return seen.weights;
  }

  WordLayers words_;
  nn::Lstm looking_;
  nn::AdditiveAttention attention_;
  nn::Lstm speaking_;
};

}  // namespace

std::unique_ptr<Decoder> make_up_down_decoder(const DecoderSpec& spec, const DropoutRates& dropout,
                                              nn::ParameterGroup& group) {
  return std::make_unique<UpDownDecoder>(spec, dropout, group);
}

}  // namespace limn
