// The encoder-decoder Transformer (Vaswani et al., 2017). One table embeds the source and the
// target, and is the output layer too (Press and Wolf, 2017). A batch holds sentences of similar
// length, so they are padded to the longest and attention runs on whole sequences.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "config.h"
#include "limn/nn/loss.h"
#include "limn/nn/shaping.h"
#include "limn/nn/sinusoids.h"
#include "limn/nn/transformer_block.h"

namespace limn {
namespace {

using Block = nn::TransformerBlock;

/// The encoder or the decoder.
class Stack {
 public:
  Stack(const TranslatorConfig& config, const nn::Scope& scope, int64_t layers, bool reads_source,
        uint32_t first_site)
      : dropout_(static_cast<float>(config.embedding_dropout)), dropout_site_(first_site) {
    for (uint32_t i = 0; i < layers; ++i) {
      blocks.emplace_back(scope, Block::own_names(fmt::format("layers.{}.", i), reads_source),
                          Block::Options{.width = config.width,
                                         .heads = config.heads,
                                         .feedforward_size = config.feedforward_size,
                                         .dropout = static_cast<float>(config.branch_dropout),
                                         .dropout_site = first_site + 1 + Block::kDropoutSites * i,
                                         .normalizes_after = config.normalizes_after()});
    }
    if (!config.normalizes_after()) last_norm_.emplace(scope, "norm.", config.width);
  }

  nn::ResidualStream begin(nn::Tape& tape, const nn::Value& embedded, const Tensor& positions,
                           const Tensor& row_ids) const {
    const float scale = std::sqrt(static_cast<float>(embedded.shape()[1]));
    return {nn::dropout(tape, nn::add_positions(tape, embedded, positions, scale), dropout_,
                        dropout_site_, row_ids)};
  }
  nn::Value end(nn::Tape& tape, nn::ResidualStream& stream) const {
    return last_norm_ ? (*last_norm_)(tape, stream) : stream.x;
  }

  std::vector<Block> blocks;

 private:
  float dropout_;
  uint32_t dropout_site_;
  std::optional<nn::LayerNorm> last_norm_;
};

/// The table starts small enough for an output layer, and `Stack::begin` scales its rows up.
nn::Linear shared_table(const TranslatorConfig& config, const nn::Scope& scope) {
  nn::Linear::Options options{.inputs = config.width,
                              .outputs = config.tokenizer->size(),
                              .output_multiple = scope.device().info().tile,
                              .has_bias = false};
  options.weight.kind = nn::Initializer::Kind::kNormal;
  options.weight.scale = 1 / std::sqrt(static_cast<float>(config.width));
  return {scope, "", options};
}

class Translator final : public Model {
 public:
  Translator(nn::Device& device, const TranslatorConfig& config)
      : Model(device, config),
        width_(config.width),
        special_(config.tokenizer->special_tokens()),
        output_(shared_table(config, {parameters(), "embedding."})),
        embedding_(*output_.parameters().front()),
        encoder_(config, {parameters(), "encoder."}, config.encoder_layers, false, 0),
        decoder_(config, {parameters(), "decoder."}, config.decoder_layers, true, kDecoderSites) {}

  /// A source is its tokens and then EOS.
  Batch collate_sources(std::span<const Example> examples,
                        const Augmentation& /*augmentation*/) const override {
    std::vector<Sentence> sentences;
    std::vector<int32_t> lengths;
    for (const Example& example : examples) {
      sentences.push_back({example.source_tokens, example.batch_index});
      sentences.back().tokens.push_back(special_.eos);
      lengths.push_back(static_cast<int32_t>(sentences.back().tokens.size()));
    }
    Batch batch;
    add_sentences(batch, "source", sentences);
    batch.add("source_lengths", lengths);
    return batch;
  }

  /// The decoder reads BOS and a target's tokens, and predicts those tokens and EOS.
  Batch collate_targets(std::span<const TargetRow> targets) const override {
    std::vector<Sentence> sentences;
    for (const TargetRow& target : targets) {
      if (target.source != std::ssize(sentences))
        throw std::logic_error("a translator takes one target for each source, in order");
      std::vector<int32_t>& read =
          sentences.emplace_back(Sentence{{special_.bos}, target.id}).tokens;
      read.insert(read.end(), target.tokens.begin(), target.tokens.end());
    }
    Batch batch;
    const int64_t length = add_sentences(batch, "target", sentences);

    // Only the rows that predict a token go through the output layer.
    std::vector<int32_t> rows;
    std::vector<int32_t> next;
    for (const TargetRow& target : targets) {
      for (int64_t position = 0; position <= std::ssize(target.tokens); ++position)
        rows.push_back(static_cast<int32_t>(target.source * length + position));
      next.insert(next.end(), target.tokens.begin(), target.tokens.end());
      next.push_back(special_.eos);
      batch.loss_weights.resize(next.size(), target.weight);
    }
    batch.tokens = std::ssize(next);
    const DeviceInfo& info = device().info();
    const int64_t count =
        round_up(info.pads_sequences ? std::ssize(targets) * length : batch.tokens, info.tile);
    rows.resize(count, ops::kNone);
    next.resize(count, ops::kNone);
    batch.loss_weights.resize(count);
    batch.add("output_rows", rows);
    batch.add("next_tokens", next);
    return batch;
  }

  Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                 float label_smoothing) const override {
    const Tensor& positions = targets["target_positions"];
    const Tensor& ids = targets["target_ids"];
    nn::ResidualStream stream =
        decoder_.begin(tape, embedding_(tape, targets["target_tokens"]), positions, ids);
    for (const Block& block : decoder_.blocks) {
      block(tape, stream,
            {.self = {{.length = positions.rows(), .causal = true}},
             .source = {memory_of(tape, block, encoded)},
             .row_ids = ids});
    }
    const nn::Value hidden =
        nn::gather_rows(tape, decoder_.end(tape, stream), targets["output_rows"]);
    return nn::linear_cross_entropy(tape, output_, hidden,
                                    {targets["next_tokens"], targets.loss_weights(),
                                     config().tokenizer->size(), label_smoothing},
                                    device().info().is_gpu ? nn::kMostLogits : kCachedLogits);
  }

  std::unique_ptr<DecoderState> start_decoding(const Encoded& encoded,
                                               const DecodeLimits& limits) const override {
    return std::make_unique<State>(*this, encoded, limits);
  }

 private:
  /// The decoder's dropout sites follow those of the deepest encoder.
  static constexpr uint32_t kDecoderSites = 1024;
  /// A narrow model does little arithmetic for each logit, so on a CPU they must stay in the cache.
  static constexpr int64_t kCachedLogits = int64_t{1} << 22;

  struct Sentence {
    std::vector<int32_t> tokens;
    int64_t id = 0;  ///< Seeds its dropout masks.
  };

  class State final : public DecoderState {
   public:
    State(const Translator& model, const Encoded& encoded, const DecodeLimits& limits)
        : model_(model),
          tape_(model.device()),
          cache_(model.device(), {std::ssize(model.decoder_.blocks), model.width_,
                                  limits.hypotheses, limits.steps}),
          lengths_(encoded.lengths) {
      std::vector<float> table(limits.steps * model.width_);
      nn::fill_sinusoids(table, model.width_);
      positions_ = model.device().upload(table, DType::kFloat32, {limits.steps, model.width_});
      for (const Block& block : model.decoder_.blocks)
        memories_.push_back(memory_of(tape_, block, encoded));
    }

    Step step(const NextTokens& next) override {
      const Stack& decoder = model_.decoder_;
      nn::ResidualStream stream = decoder.begin(tape_, model_.embedding_(tape_, next.tokens),
                                                positions_.slice(position_++, 1), {});
      cache_.begin_token(next.tokens.elements());
      for (int64_t i = 0; i < std::ssize(memories_); ++i) {
        decoder.blocks[i](
            tape_, stream,
            {.self = {.cache = &cache_, .cache_layer = i}, .source = {memories_[i], next.sources}});
      }
      return {model_.output_(tape_, decoder.end(tape_, stream))};
    }

    void reorder(const Tensor& parents) override { cache_.reorder(parents); }

   private:
    const Translator& model_;
    nn::Tape tape_;
    nn::KeyValueCache cache_;
    Temporary lengths_;  ///< The memories refer to it.
    Temporary positions_;
    std::vector<nn::KeyValues>
        memories_;  ///< For each block. A source's hypotheses share its rows.
    int64_t position_ = 0;
  };

  /// Adds the sentences' tokens, their positions, and ids for dropout. Returns their padded length.
  int64_t add_sentences(Batch& batch, const std::string& side,
                        const std::vector<Sentence>& sentences) const {
    // An id must not depend on the padding, or splitting a batch would change its masks.
    constexpr int64_t kIdsForEachSentence = 2048;
    int64_t length = 0;
    for (const Sentence& sentence : sentences)
      length = std::max(length, std::ssize(sentence.tokens));
    if (device().info().pads_sequences) length = padded_length(length);

    std::vector<int32_t> tokens;
    std::vector<int32_t> ids;
    for (const Sentence& sentence : sentences) {
      tokens.insert(tokens.end(), sentence.tokens.begin(), sentence.tokens.end());
      for (int64_t position = 0; position < length; ++position)
        ids.push_back(static_cast<int32_t>(sentence.id * kIdsForEachSentence + position));
      tokens.resize(ids.size(), ops::kNone);
    }
    batch.add(side + "_tokens", tokens);
    batch.add(side + "_ids", ids);
    nn::fill_sinusoids(batch.add<float>(side + "_positions", {length, width_}), width_);
    return length;
  }

  Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const override {
    const Tensor& positions = sources["source_positions"];
    const Tensor& ids = sources["source_ids"];
    const Temporary& lengths = sources["source_lengths"];
    nn::ResidualStream stream =
        encoder_.begin(tape, embedding_(tape, sources["source_tokens"]), positions, ids);
    for (const Block& block : encoder_.blocks) {
      block(tape, stream,
            {.self = {{.length = positions.rows(), .lengths = lengths}}, .row_ids = ids});
    }
    return {.count = lengths.elements(),
            .sequence = encoder_.end(tape, stream),
            .length = positions.rows(),
            .lengths = lengths};
  }

  static nn::KeyValues memory_of(nn::Tape& tape, const Block& block, const Encoded& encoded) {
    nn::KeyValues memory = block.project_source(tape, encoded.sequence, encoded.length);
    memory.lengths = encoded.lengths;
    return memory;
  }

  int64_t width_;
  SpecialTokens special_;
  nn::Linear output_;
  nn::Embedding embedding_;
  Stack encoder_;
  Stack decoder_;
};

}  // namespace

std::unique_ptr<Model> TranslatorConfig::declare(nn::Device& device) const {
  return std::make_unique<Translator>(device, *this);
}

}  // namespace limn
