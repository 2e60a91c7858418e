// Show and Tell (Vinyals et al., 2015), as NeuralTalk2 builds it: an image encoder, a linear
// projection of its features, and a decoder.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "limn/models/captioner_config.h"
#include "limn/models/decoder.h"
#include "limn/models/registry.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

class Captioner final : public Model, FeatureExtractor {
 public:
  Captioner(nn::Device& device, const CaptionerConfig& config)
      : Model(device, config),
        config_(config),
        dropout_(static_cast<float>(config.cnn_dropout)),
        encoder_(make_encoder(config.encoder,
                              {static_cast<int>(config.preprocessing.crop_size), dropout_},
                              {parameters(), "encoder."})),
        // The decoder's grid is never finer than the encoder's.
        grid_side_(config.uses("grid_size")
                       ? std::min(config.decoder.grid_size, encoder_->sizes().grid_side)
                       : 0),
        projection_(projection("projection.", encoder_->sizes().vector)),
        decoder_(
            find_decoder(config.decoder.name).make(config.decoder, {parameters(), "decoder."})),
        layout_(describe_features()) {
    if (grid_side_ > 0)
      grid_projection_.emplace(projection("projection.grid.", encoder_->sizes().grid_channels));
  }

  Batch collate_sources(std::span<const Example> examples,
                        const Augmentation& augmentation) const override {
    return collate_images(examples, config_.preprocessing, augmentation, layout_.size());
  }

  Batch collate_targets(std::span<const TargetRow> targets) const override {
    return to_batch(pack_captions(targets, config_.tokenizer->special_tokens(), config_.max_length,
                                  device().info()));
  }

  Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                 float label_smoothing) const override {
    return decoder_->loss(tape, encoded, targets, label_smoothing);
  }

  std::unique_ptr<DecoderState> start_decoding(const Encoded& encoded,
                                               const DecodeLimits& limits) const override {
    return decoder_->start(device(), encoded, limits);
  }

  const FeatureExtractor* feature_extractor() const override { return this; }

  std::pair<double, double> attended_span() const override {
    const double size = config_.image_size;
    const double from = config_.preprocessing.evaluation_corner(config_.image_size) / size;
    return {from, from + static_cast<double>(config_.preprocessing.crop_size) / size};
  }

 private:
  const Layout& layout() const override { return layout_; }

  /// An image's features are the encoder's vector, and then its pooled grid if the decoder reads
  /// one.
  nn::Value extract(nn::Tape& tape, const DeviceBatch& sources) const override {
    const Encoder::Features found = encoder_->forward(
        tape, prepare_images(device(), sources, config_.preprocessing), sources["batch_indices"]);
    if (!grid_projection_) return found.vector;
    return nn::concat_columns(tape, {found.vector, nn::average_pool(tape, found.grid, grid_side_)});
  }

  Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const override {
    nn::Value x =
        sources.has(kCachedFeatures) ? cached_features(tape, sources) : extract(tape, sources);
    x = nn::dropout(tape, x, dropout_, kAfterEncoder, sources["batch_indices"]);
    Encoded encoded{.count = x.shape()[0],
                    .pooled = projection_(tape, nn::slice_columns(tape, x, 0, layout_.vector))};
    if (grid_projection_) {
      encoded.sequence =
          (*grid_projection_)(tape, nn::slice_columns(tape, x, layout_.vector, layout_.grid));
      encoded.length = grid_side_ * grid_side_;
    }
    return encoded;
  }

  nn::Linear projection(const std::string& prefix, int64_t inputs) {
    return {{parameters(), prefix},
            "",
            {inputs, config_.decoder.input_encoding_size, nn::Activation::kRelu}};
  }

  Layout describe_features() const {
    const Preprocessing& how = config_.preprocessing;
    Layout layout{
        .prefix = "encoder.",
        .vector = static_cast<int32_t>(encoder_->sizes().vector),
        .grid = static_cast<int32_t>(grid_side_ * grid_side_ * encoder_->sizes().grid_channels),
        .preprocessing = fmt::format("{} {} {} {}", config_.image_size, how.crop_size,
                                     fmt::join(how.mean, " "), fmt::join(how.deviation, " "))};
    // The default corner is left unsaid, so that caches from before the choice stay valid.
    if (how.crop_corner != Preprocessing().crop_corner)
      layout.preprocessing += " " + how.crop_corner;
    for (const auto& [name, value] : config_.encoder.config)
      layout.options.push_back(fmt::format("{} {}", name, value));
    return layout;
  }

  const CaptionerConfig& config_;
  float dropout_;
  std::unique_ptr<Encoder> encoder_;
  int64_t grid_side_;
  nn::Linear projection_;
  std::optional<nn::Linear> grid_projection_;
  std::unique_ptr<Decoder> decoder_;
  Layout layout_;
};

}  // namespace

std::unique_ptr<Model> CaptionerConfig::declare(nn::Device& device) const {
  return std::make_unique<Captioner>(device, *this);
}

ModelFamily captioner_family() {
  return {"captioner",
          []() -> std::shared_ptr<ModelConfig> { return std::make_shared<CaptionerConfig>(); }};
}

}  // namespace limn
