// A Transformer decoder (Vaswani et al., 2017) with the normalisation before each branch, learnt
// positions, and cross-attention to the grid. The image's vector is added to every word.
#include <fmt/format.h>

#include <functional>

#include "limn/nn/attention.h"
#include "limn/nn/norms.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"
#include "parts.h"

namespace limn {
namespace {

/// How the rows of a pass relate to their captions and images. Decoding needs only `so_far`.
struct Context {
  /// From the rows' own keys and values to those of their captions.
  std::function<nn::KeyValues(const nn::KeyValues& own)> so_far;
  nn::KeyValues grid;
  nn::AttentionMask of_caption;
  nn::AttentionMask of_grid;
  Tensor row_ids;
};

class Layer {
 public:
  Layer(const DecoderSpec& spec, float dropout, nn::ParameterGroup& group, uint32_t index)
      : Layer(spec, dropout, group, kBetweenLayers + 3 * index, fmt::format("layers.{}.", index)) {}

  nn::KeyValues project_keys_and_values(nn::Tape& tape, const ImageVectors& images) const {
    return cross_attention_.project_keys_and_values(tape, images.grid, images.cells);
  }

  /// With the weights of the cross-attention.
  nn::Attended operator()(nn::Tape& tape, nn::Value x, const Context& context) const {
    uint32_t site = first_site_;
    const auto join = [&](const nn::Value& branch) {
      x = nn::add(tape, x, nn::dropout(tape, branch, dropout_, site++, context.row_ids));
    };
    const nn::Value own = self_norm_(tape, x);
    const nn::KeyValues caption =
        context.so_far(self_attention_.project_keys_and_values(tape, own, 1));
    join(self_attention_(tape, own, caption, context.of_caption).result);
    const nn::Attended seen =
        cross_attention_(tape, cross_norm_(tape, x), context.grid, context.of_grid);
    join(seen.result);
    join(contract_(tape, expand_(tape, feedforward_norm_(tape, x))));
    return {x, seen.weights};
  }

 private:
  Layer(const DecoderSpec& spec, float dropout, nn::ParameterGroup& group, uint32_t first_site,
        const std::string& in)
      : dropout_(dropout),
        first_site_(first_site),
        self_norm_(group, in + "self_norm.", spec.input_encoding_size),
        self_attention_(group, names_in(in + "self_attention."), spec.input_encoding_size,
                        spec.heads),
        cross_norm_(group, in + "cross_norm.", spec.input_encoding_size),
        cross_attention_(group, names_in(in + "cross_attention."), spec.input_encoding_size,
                         spec.heads),
        feedforward_norm_(group, in + "feedforward_norm.", spec.input_encoding_size),
        expand_(group, in + "expand.",
                {spec.input_encoding_size, spec.feedforward_size, nn::Activation::kRelu}),
        contract_(group, in + "contract.", {spec.feedforward_size, spec.input_encoding_size}) {}

  static nn::MultiHeadAttention::Names names_in(const std::string& in) {
    return {in + "query.", in + "key.", in + "value.", in + "output."};
  }

  float dropout_;
  uint32_t first_site_;
  nn::LayerNorm self_norm_;
  nn::MultiHeadAttention self_attention_;
  nn::LayerNorm cross_norm_;
  nn::MultiHeadAttention cross_attention_;
  nn::LayerNorm feedforward_norm_;
  nn::Linear expand_;
  nn::Linear contract_;
};

/// A state has each layer's keys and values: of the grid for images, and of the words so far for
/// hypotheses. Those have their image's vector last.
class TransformerDecoder final : public Decoder {
 public:
  TransformerDecoder(const DecoderSpec& spec, const DropoutRates& dropout,
                     nn::ParameterGroup& group)
      : words_(spec, spec.input_encoding_size, dropout, group),
        positions_(group, "positions.", spec.positions, spec.input_encoding_size),
        last_norm_(group, "norm.", spec.input_encoding_size) {
    for (uint32_t i = 0; i < spec.layers; ++i)
      layers_.emplace_back(spec, dropout.transformer, group, i);
  }

  nn::Value forward(nn::Tape& tape, const ImageVectors& images,
                    const CaptionTensors& captions) const override {
    nn::Value x = words_.embed(tape, captions.output_words, captions.output_ids);
    x = nn::add(tape, x, positions_(tape, captions.output_positions));
    x = nn::add(tape, x, nn::gather_rows(tape, images.vector, captions.output_images));
    const auto by_caption = [&](const nn::KeyValues& own) {
      return nn::KeyValues{nn::gather_rows(tape, own.keys, captions.caption_rows),
                           nn::gather_rows(tape, own.values, captions.caption_rows),
                           std::ssize(captions.step_rows) - 1};
    };
    for (const Layer& layer : layers_) {
      x = layer(tape, x,
                {.so_far = by_caption,
                 .grid = layer.project_keys_and_values(tape, images),
                 .of_caption = {captions.output_captions, captions.output_positions},
                 .of_grid = {captions.output_images},
                 .row_ids = captions.output_ids})
              .result;
    }
    return words_.logits(tape, last_norm_(tape, x), captions.output_ids);
  }

  State start(nn::Tape& tape, const ImageVectors& images) const override {
    State state{.of_hypotheses = std::vector<nn::Value>(2 * layers_.size()), .cells = images.cells};
    state.of_hypotheses.push_back(images.vector);
    for (const Layer& layer : layers_) {
      const nn::KeyValues grid = layer.project_keys_and_values(tape, images);
      state.of_images.insert(state.of_images.end(), {grid.keys, grid.values});
    }
    return state;
  }

  Step step(nn::Tape& tape, const Tensor& words, State& state) const override {
    const nn::Value placed =
        positions_.add_entry(tape, words_.embed(tape, words), state.position++);
    nn::Attended x{nn::add(tape, placed, state.of_hypotheses.back())};
    for (size_t i = 0; i < layers_.size(); ++i) {
      const auto append = [&](size_t part, const nn::Value& newest) {
        nn::Value& cache = state.of_hypotheses[part];
        return cache = cache ? nn::concat_columns(tape, {cache, newest}) : newest;
      };
      const auto with_cache = [&](const nn::KeyValues& own) {
        return nn::KeyValues{append(2 * i, own.keys), append(2 * i + 1, own.values),
                             state.position};
      };
      x = layers_[i](
          tape, x.result,
          {with_cache, {state.of_images[2 * i], state.of_images[2 * i + 1], state.cells}});
    }
    return {words_.logits(tape, last_norm_(tape, x.result)), x.weights};
  }

 private:
  WordLayers words_;
  nn::Embedding positions_;
  std::vector<Layer> layers_;
  nn::LayerNorm last_norm_;
};

}  // namespace

std::unique_ptr<Decoder> make_transformer_decoder(const DecoderSpec& spec,
                                                  const DropoutRates& dropout,
                                                  nn::ParameterGroup& group) {
  return std::make_unique<TransformerDecoder>(spec, dropout, group);
}

}  // namespace limn
