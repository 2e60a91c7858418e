#include "llama.h"

#include <fmt/format.h>

#include "limn/nn/loss.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

using Block = nn::TransformerBlock;

Block::Names names_of(const std::string& root, int64_t layer) {
  const std::string in = fmt::format("{}layers.{}.", root, layer);
  return {.self_norm = in + "input_layernorm.",
          .self_attention = {in + "self_attn.q_proj.", in + "self_attn.k_proj.",
                             in + "self_attn.v_proj.", in + "self_attn.o_proj."},
          .feedforward_norm = in + "post_attention_layernorm.",
          .gate = in + "mlp.gate_proj.",
          .expand = in + "mlp.up_proj.",
          .contract = in + "mlp.down_proj."};
}

}  // namespace

Llama::Llama(const nn::Scope& scope, const std::string& root, const LlamaSizes& s)
    : sizes_(s),
      rotary_(s.width / s.heads, s.rope_theta),
      embedding_(scope, root + "embed_tokens.", s.vocabulary, s.width),
      last_norm_(scope, root + "norm.", s.width, s.epsilon, /*rms=*/true),
      output_(scope, "lm_head.",
              {.inputs = s.width,
               .outputs = s.vocabulary,
               .output_multiple = scope.device().info().tile,
               .has_bias = false}) {
  const Block::Options options{.width = s.width,
                               .heads = s.heads,
                               .feedforward_size = s.hidden,
                               .kv_heads = s.kv_heads,
                               .has_bias = false,
                               .rms_norm = true,
                               .epsilon = s.epsilon};
  for (int64_t i = 0; i < s.layers; ++i) blocks_.emplace_back(scope, names_of(root, i), options);
}

std::vector<std::string> Llama::linear_layers(const std::string& root, const LlamaSizes& sizes) {
  std::vector<std::string> layers;
  for (int64_t i = 0; i < sizes.layers; ++i) {
    const Block::Names n = names_of(root, i);
    const auto& [query, key, value, output] = n.self_attention;
    layers.insert(layers.end(), {query, key, value, output, n.gate, n.expand, n.contract});
  }
  return layers;
}

nn::Value Llama::embed(nn::Tape& tape, const Tensor& tokens, const nn::Value& image,
                       const Tensor& image_rows) const {
  // Each row is zero in one of the two.
  return nn::add(tape, embedding_(tape, tokens), nn::gather_rows(tape, image, image_rows));
}

nn::ResidualStream Llama::run_blocks(nn::Tape& tape, nn::Value x,
                                     const nn::SelfAttention::Context& self) const {
  nn::ResidualStream stream{std::move(x)};
  Block::Context context{self};
  for (const Block& block : blocks_) {
    block(tape, stream, context);
    ++context.self.cache_layer;
  }
  return stream;
}

Batch Llama::to_batch(const PackedAnswers& packed) const {
  Batch batch;
  batch.add("tokens", packed.tokens);
  batch.add("image_rows", packed.image_rows);
  batch.add("positions", packed.positions);
  batch.add("sequences", packed.sequences);
  batch.add("sequence_rows", packed.sequence_rows);
  batch.add("places", packed.places);
  batch.add("lengths", packed.lengths);
  batch.add("output_rows", packed.output_rows);
  batch.add("targets", packed.targets);
  rotary_.fill(packed.positions,
               batch.add<float>("angles", {std::ssize(packed.positions), rotary_.columns()}));
  batch.host_values = {packed.length};
  batch.loss_weights = packed.weights;
  batch.tokens = packed.target_count;
  return batch;
}

Temporary Llama::loss(nn::Tape& tape, const nn::Value& image_rows, const DeviceBatch& answers,
                      int64_t classes, float label_smoothing) const {
  nn::Sequences sequences{.length = answers.host_values().at(0),
                          .of_rows = answers["sequences"],
                          .positions = answers["positions"],
                          .rows = answers["sequence_rows"],
                          .lengths = answers["lengths"]};
  if (tape.device().info().pads_sequences) sequences.places = answers["places"];
  nn::ResidualStream stream =
      run_blocks(tape, embed(tape, answers["tokens"], image_rows, answers["image_rows"]),
                 {sequences, answers["angles"]});
  const nn::Value x = nn::gather_rows(tape, last_norm_(tape, stream), answers["output_rows"]);
  return nn::linear_cross_entropy(
      tape, output_, x, {answers["targets"], answers.loss_weights(), classes, label_smoothing});
}

class Llama::State final : public DecoderState {
 public:
  State(const Llama& model, nn::Device& device, const Encoded& encoded, const TokenRows& prompts,
        const DecodeLimits& limits)
      : model_(model),
        tape_(device),
        cache_(device, {.layers = model.sizes_.layers,
                        .width = model.sizes_.kv_heads * model.rotary_.columns(),
                        .hypotheses = limits.hypotheses,
                        .length = limits.steps,
                        .prompt_tokens = std::ssize(prompts.tokens),
                        .longest_prompt = prompts.length}),
        sources_(encoded.count) {
    std::vector<int32_t> positions;
    for (int32_t step = 0; step < limits.steps; ++step) {
      for (const auto& prompt : encoded.prompts)
        positions.push_back(static_cast<int32_t>(prompt.size()) - 1 + step);
    }
    angles_ = model.rotary_.upload(device, positions);
    // The cache aligns the prompts at their ends, so a token's place there is not its position.
    std::vector<int32_t> places = prompts.positions;
    for (size_t row = 0; row < places.size(); ++row)
      places[row] += static_cast<int32_t>(prompts.length) - positions[prompts.sequences[row]];

    cache_.begin_prompts(prompts.sequence_rows);
    model.run_blocks(tape_,
                     model.embed(tape_, device.upload(prompts.tokens), encoded.sequence,
                                 device.upload(prompts.image_rows)),
                     {.sequences = {.of_rows = device.upload(prompts.sequences),
                                    .positions = device.upload(places)},
                      .angles = model.rotary_.upload(device, prompts.positions),
                      .cache = &cache_});
  }

  Step step(const NextTokens& next) override {
    cache_.begin_token(next.tokens.elements());
    const nn::Value of_sources({angles_.slice(sources_ * steps_taken_++, sources_)});
    const nn::Value angles = reorder_rows(tape_.device(), of_sources, next.sources);
    nn::ResidualStream stream = model_.run_blocks(tape_, model_.embedding_(tape_, next.tokens),
                                                  {.angles = angles.tensor(), .cache = &cache_});
    return {model_.output_(tape_, model_.last_norm_(tape_, stream))};
  }

  void reorder(const Tensor& parents) override { cache_.reorder(parents); }

 private:
  const Llama& model_;
  nn::Tape tape_;
  nn::KeyValueCache cache_;
  int64_t sources_;
  Temporary angles_;  ///< For each step, a row for each source.
  int64_t steps_taken_ = 0;
};

std::unique_ptr<DecoderState> Llama::start(nn::Device& device, const Encoded& encoded,
                                           const DecodeLimits& limits) const {
  return std::make_unique<State>(*this, device, encoded, pack_prompts(encoded.prompts), limits);
}

}  // namespace limn
