// A pre-norm Transformer decoder (Vaswani et al., 2017) with learnt positions, and cross-attention
// to the grid. The image's vector is added to every word.
#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/models/decoder.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"
#include "limn/nn/transformer_block.h"

namespace limn {
namespace {

using Block = nn::TransformerBlock;

class TransformerDecoder final : public Decoder {
 public:
  TransformerDecoder(const DecoderConfig& config, const nn::Scope& scope)
      : Decoder(config, config.input_encoding_size, scope),
        width_(config.input_encoding_size),
        positions_(scope, "positions.", config.max_positions, width_, /*adds_entries=*/true),
        last_norm_(scope, "norm.", width_) {
    for (uint32_t i = 0; i < config.num_layers; ++i) {
      blocks_.emplace_back(
          scope, Block::own_names(fmt::format("layers.{}.", i), /*has_cross_attention=*/true),
          Block::Options{.width = width_,
                         .heads = config.num_heads,
                         .feedforward_size = config.feedforward_size,
                         .dropout = static_cast<float>(config.transformer_dropout),
                         .dropout_site = kBetweenLayers + Block::kDropoutSites * i});
    }
  }

  nn::Value forward(nn::Tape& tape, const Encoded& images,
                    const CaptionTensors& captions) const override {
    nn::Value x = embed(tape, captions.output_words, captions.output_ids);
    x = nn::add(tape, x, positions_(tape, captions.output_positions));
    x = nn::add(tape, x, nn::gather_rows(tape, images.pooled, captions.output_images));
    nn::Sequences sequences{.length = std::ssize(captions.step_rows) - 1,
                            .of_rows = captions.output_captions,
                            .positions = captions.output_positions,
                            .rows = captions.caption_rows,
                            .lengths = captions.caption_lengths};
    if (tape.device().info().pads_sequences) sequences.places = captions.output_places;
    nn::ResidualStream stream{x};
    for (const Block& block : blocks_) {
      const nn::KeyValues grid = block.project_source(tape, images.sequence, images.length);
      block(tape, stream,
            {.self = {sequences},
             .source = {grid, captions.output_images, captions.images},
             .row_ids = captions.output_ids});
    }
    return last_norm_(tape, stream);
  }

  std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& images,
                                      const DecodeLimits& limits) const override {
    return std::make_unique<State>(*this, device, images, limits);
  }

 private:
  class State final : public DecoderState {
   public:
    State(const TransformerDecoder& decoder, nn::Device& device, const Encoded& images,
          const DecodeLimits& limits)
        : decoder_(decoder),
          tape_(device),
          cache_(device,
                 {std::ssize(decoder.blocks_), decoder.width_, limits.hypotheses, limits.steps}),
          images_(images.pooled) {
      for (const Block& block : decoder.blocks_)
        grids_.push_back(block.project_source(tape_, images.sequence, images.length));
    }

    Step step(const NextTokens& next) override {
      const nn::Value words =
          decoder_.positions_.add_entry(tape_, decoder_.embed(tape_, next.tokens), position_++);
      cache_.begin_token(next.tokens.elements());
      nn::ResidualStream stream{words, nn::gather_rows(tape_, images_, next.sources)};
      Temporary weights;
      for (int64_t i = 0; i < std::ssize(grids_); ++i) {
        const nn::CrossAttention::Source grid{
            .memory = grids_[i],
            .of_rows = next.sources,
            .weights = i + 1 == std::ssize(grids_) ? &weights : nullptr};
        decoder_.blocks_[i](tape_, stream,
                            {.self = {.cache = &cache_, .cache_layer = i}, .source = grid});
      }
      return {decoder_.logits(tape_, decoder_.last_norm_(tape_, stream)), weights};
    }

    void reorder(const Tensor& parents) override { cache_.reorder(parents); }

   private:
    const TransformerDecoder& decoder_;
    nn::Tape tape_;
    nn::KeyValueCache cache_;
    nn::Value images_;                  ///< Each image's vector.
    std::vector<nn::KeyValues> grids_;  ///< For each block. An image's hypotheses share its rows.
    int64_t position_ = 0;
  };

  int64_t width_;
  nn::Embedding positions_;
  nn::LayerNorm last_norm_;
  std::vector<Block> blocks_;
};

void resolve(DecoderConfig& config, int max_length) {
  constexpr int kUsualPositions = 64;
  if (config.input_encoding_size % config.num_heads != 0) {
    throw UsageError(fmt::format("``num_heads`` {} must divide ``input_encoding_size`` {}",
                                 config.num_heads, config.input_encoding_size));
  }
  if (config.num_layers == 0) config.num_layers = 3;
  if (config.feedforward_size == 0) config.feedforward_size = 4 * config.input_encoding_size;
  if (config.max_positions == 0) config.max_positions = std::max(kUsualPositions, max_length + 1);
}

}  // namespace

DecoderFamily transformer_family() {
  return {"transformer",
          {"grid_size", "num_heads", "feedforward_size", "max_positions", "transformer_dropout"},
          resolve,
          make_decoder<TransformerDecoder>};
}

}  // namespace limn
