// SmolVLM (Marafioti et al., 2025), which has the architecture of Idefics3: a SigLIP tower, a pixel
// shuffle and a projection turn each square of a picture into rows of a Llama's prompt.

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include "config.h"
#include "limn/core/error.h"
#include "limn/models/registry.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

/// Gives an example's pixels at another size.
Example resized(Example example, int size) {
  example.read_pixels = [read = example.read_pixels, from = example.image_size,
                         size](std::span<uint8_t> planes) {
    std::vector<uint8_t> stored(size_t{3} * from * from);
    read(stored);
    image_to_planes(resize(image_from_planes(stored, from), size, size, Filter::kLanczos), size,
                    planes);
  };
  example.image_size = size;
  return example;
}

class SmolVlm final : public Model, FeatureExtractor {
 public:
  SmolVlm(nn::Device& device, const SmolVlmConfig& config)
      : Model(device, config, config.adapters),
        config_(config),
        sizes_(config.published),
        encoder_(parameters(), "encoder."),
        tower_(encoder_, "model.vision_model.", sizes_.tower),
        connector_(encoder_, "model.connector.modality_projection.proj.",
                   {.inputs = sizes_.tower.width * sizes_.scale_factor * sizes_.scale_factor,
                    .outputs = sizes_.decoder.width,
                    .has_bias = false}),
        decoder_({parameters(), "decoder."}, SmolVlmConfig::kDecoderRoot, sizes_.decoder),
        layout_{.prefix = encoder_.prefix(),
                .grid = static_cast<int32_t>(sizes_.rows_per_square() * sizes_.decoder.width),
                .options = {fmt::format("{} {} {}", sizes_.tower.heads, sizes_.tower.epsilon,
                                        adapted_encoder_scale())},
                .preprocessing =
                    fmt::format("{} {} {}", config.image_size, fmt::join(sizes_.pixels.mean, " "),
                                fmt::join(sizes_.pixels.deviation, " "))} {}

  Batch collate_sources(std::span<const Example> examples,
                        const Augmentation& augmentation) const override {
    const int size = config_.image_size;
    std::vector<Example> squares;
    Prompts prompts;
    for (const Example& example : examples) {
      for (const auto& tile : example.tiles) squares.push_back({tile, size});
      squares.push_back(example.read_pixels && example.image_size != size ? resized(example, size)
                                                                          : example);
      prompts.push_back(
          prompt_of(example.prompt, static_cast<int>(example.tiles.size()), example.tile_columns));
    }
    Batch batch = collate_images(squares, sizes_.pixels, augmentation, layout_.size());
    batch.prompts = std::move(prompts);
    return batch;
  }

  Batch collate_targets(std::span<const TargetRow> targets) const override {
    std::vector<Answer> answers;
    for (const TargetRow& target : targets) answers.push_back({prompt_of(target.prompt), target});
    return decoder_.to_batch(pack_answers(answers, sizes_.rows_per_square(),
                                          config_.chat->special_tokens().eos, device().info()));
  }

  Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                 float label_smoothing) const override {
    return decoder_.loss(tape, encoded.sequence, targets, config_.chat->size(), label_smoothing);
  }

  std::unique_ptr<DecoderState> start_decoding(const Encoded& encoded,
                                               const DecodeLimits& limits) const override {
    return decoder_.start(device(), encoded, limits);
  }

  const FeatureExtractor* feature_extractor() const override { return this; }

 private:
  const Layout& layout() const override { return layout_; }

  nn::Value extract(nn::Tape& tape, const DeviceBatch& sources) const override {
    const nn::Value squares = prepare_images(device(), sources, sizes_.pixels);
    return nn::in_slices(tape, encoder_, squares, 1, [&](const nn::Value& some) {
      const nn::Value rows = connector_(tape, pixel_shuffle(tape, tower_(tape, some)));
      return nn::reshape(tape, rows, {some.shape()[0], layout_.size()});
    });
  }

  Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const override {
    const nn::Value features =
        sources.has(kCachedFeatures) ? cached_features(tape, sources) : extract(tape, sources);
    const Shape rows{features.shape()[0] * sizes_.rows_per_square(), sizes_.decoder.width};
    return {.count = std::ssize(sources.prompts()),
            .sequence = nn::reshape(tape, features, rows),
            .prompts = sources.prompts()};
  }

  /// Joins each square of patches into one row. The patches of one line of a square lie together
  /// already.
  nn::Value pixel_shuffle(nn::Tape& tape, const nn::Value& patches) const {
    const int64_t factor = sizes_.scale_factor;
    const int64_t line = sizes_.tower.side * sizes_.tower.width;
    const nn::Value bands =
        nn::reshape(tape, patches, {patches.shape().elements() / (factor * line), factor * line});
    const Shape of_squares{patches.shape()[0] / (factor * factor), factor * sizes_.tower.width};
    std::vector<nn::Value> lines;
    lines.reserve(factor);
    for (int64_t i = 0; i < factor; ++i)
      lines.push_back(
          nn::reshape(tape, nn::slice_columns(tape, bands, i * line, line), of_squares));
    return nn::concat_columns(tape, lines);
  }

  std::vector<int32_t> prompt_of(std::string_view text, int tiles = 0, int tile_columns = 0) const {
    std::vector<int32_t> ids =
        config_.chat->prompt(text.empty() ? config_.own_prompt : text, tiles, tile_columns);
    if (std::ssize(ids) < sizes_.context) return ids;
    throw Error(
        fmt::format("the picture and the prompt take {} tokens, and the model reads at most {}; "
                    "shorten ``prompt``",
                    ids.size(), sizes_.context));
  }

  /// The features depend on the adapters' scale only if the encoder has any.
  float adapted_encoder_scale() const {
    const auto in_encoder = [&](const std::string& layer) {
      return layer.starts_with(encoder_.prefix());
    };
    return std::ranges::any_of(config_.adapters.layers, in_encoder) ? config_.adapters.scale : 0;
  }

  const SmolVlmConfig& config_;
  const PublishedSmolVlm& sizes_;
  nn::Scope encoder_;
  SiglipTower tower_;
  nn::Linear connector_;
  Llama decoder_;
  Layout layout_;
};

std::string own_name(const std::string& published) {
  const bool in_encoder =
      published.starts_with("model.vision_model.") || published.starts_with("model.connector.");
  return (in_encoder ? "encoder." : "decoder.") + published;
}

}  // namespace

std::unique_ptr<Model> SmolVlmConfig::declare(nn::Device& device) const {
  return std::make_unique<SmolVlm>(device, *this);
}

ModelFamily smolvlm_family() {
  return {"smolvlm",
          []() -> std::shared_ptr<ModelConfig> { return std::make_shared<SmolVlmConfig>(); },
          {"idefics3", "smolvlm"},
          own_name};
}

}  // namespace limn
