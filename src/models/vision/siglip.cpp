#include "siglip.h"

#include <fmt/format.h>

#include <cmath>

#include "limn/core/error.h"
#include "limn/models/encoder.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

constexpr auto kActivation = ops::ActivationFunction::kTanhGelu;
constexpr const char* kPatches = "embeddings.patch_embedding.";
constexpr const char* kPositions = "embeddings.position_embedding.weight";
constexpr const char* kHeads = "num_attention_heads";
constexpr const char* kEpsilon = "layer_norm_eps";

std::string layer_name(const std::string& root, int64_t index) {
  return fmt::format("{}encoder.layers.{}.", root, index);
}

nn::TransformerBlock::Names names_in(const std::string& in) {
  return {.self_norm = in + "layer_norm1.",
          .self_attention = {in + "self_attn.q_proj.", in + "self_attn.k_proj.",
                             in + "self_attn.v_proj.", in + "self_attn.out_proj."},
          .feedforward_norm = in + "layer_norm2.",
          .expand = in + "mlp.fc1.",
          .contract = in + "mlp.fc2."};
}

/// Pools the tokens into one vector: a learnt probe is the only query of an attention over them.
class AttentionPool {
 public:
  AttentionPool(const nn::Scope& scope, const std::string& in, const SiglipSizes& s)
      : sizes_(s),
        probe_(scope, in + "probe", {1, 1, s.width}),
        stacked_(scope, in + "attention.in_proj_", {s.width, 3 * s.width}),
        output_(scope, in + "attention.out_proj.", {s.width, s.width}),
        norm_(scope, in + "layernorm.", s.width, s.epsilon),
        expand_(scope, in + "mlp.fc1.", {s.width, s.hidden}),
        contract_(scope, in + "mlp.fc2.", {s.hidden, s.width}) {}

  nn::Value operator()(nn::Tape& tape, const nn::Value& tokens) const {
    nn::Device& device = tape.device();
    const int64_t cells = sizes_.side * sizes_.side;
    const int64_t width = sizes_.width;
    const nn::Value probes = probe_(
        tape, nn::Value(device.zeros(device.precision(), {tokens.shape()[0] / cells, width})));
    // One matrix stacks the projections of the queries, the keys and the values.
    const nn::Value queries = nn::slice_columns(tape, stacked_(tape, probes), 0, width);
    const nn::Value memory = nn::slice_columns(tape, stacked_(tape, tokens), width, 2 * width);
    const nn::Value pooled =
        output_(tape, nn::attend(tape, queries, {memory, cells}, sizes_.heads));
    const nn::Value hidden = nn::activate(tape, expand_(tape, norm_(tape, pooled)), kActivation);
    return nn::add(tape, pooled, contract_(tape, hidden));
  }

 private:
  SiglipSizes sizes_;
  nn::Offset probe_;
  nn::Linear stacked_;
  nn::Linear output_;
  nn::LayerNorm norm_;
  nn::Linear expand_;
  nn::Linear contract_;
};

class SiglipEncoder final : public Encoder {
 public:
  SiglipEncoder(const nn::Scope& scope, const std::string& root, const SiglipSizes& sizes)
      : scope_(scope),
        sizes_(sizes),
        tower_(scope, root, sizes),
        pool_(scope, root + "head.", sizes) {
    scope.prefer_int8();
  }

  Sizes sizes() const override { return {sizes_.width, sizes_.side, sizes_.width}; }

  Features forward(nn::Tape& tape, const nn::Value& images,
                   const Tensor& /*image_ids*/) const override {
    constexpr int64_t kImagesInASlice = 4;
    const int64_t width = sizes_.width;
    const int64_t grid_size = sizes_.side * sizes_.side * width;
    const nn::Value both =
        nn::in_slices(tape, scope_, images, kImagesInASlice, [&](const nn::Value& some) {
          const nn::Value tokens = tower_(tape, some);
          return nn::concat_columns(
              tape, {pool_(tape, tokens), nn::reshape(tape, tokens, {some.shape()[0], grid_size})});
        });
    const nn::Value grid = nn::slice_columns(tape, both, width, grid_size);
    return {nn::slice_columns(tape, both, 0, width),
            nn::reshape(tape, grid, {images.shape()[0], sizes_.side, sizes_.side, width})};
  }

 private:
  nn::Scope scope_;
  SiglipSizes sizes_;
  SiglipTower tower_;
  AttentionPool pool_;
};

std::unique_ptr<Encoder> build(const std::string& root, SiglipSizes sizes, const EncoderSpec& spec,
                               const Encoder::Options& options, const nn::Scope& scope) {
  if (options.crop_size / sizes.patch != sizes.side) {
    throw UsageError(fmt::format("this SigLIP needs a ``crop_size`` of {}, not {}",
                                 sizes.side * sizes.patch, options.crop_size));
  }
  const double heads = spec.option(kHeads);
  if (heads < 1 || heads != std::floor(heads) || std::fmod(sizes.width, heads) != 0 ||
      spec.option(kEpsilon) <= 0) {
    throw Error(
        fmt::format("the encoder's {} must divide its width of {}, and its {} must be positive",
                    kHeads, sizes.width, kEpsilon));
  }
  sizes.heads = std::llround(heads);
  sizes.epsilon = static_cast<float>(spec.option(kEpsilon));
  return std::make_unique<SiglipEncoder>(scope, root, sizes);
}

EncoderSpec spec_of(const std::string& root, const SiglipSizes& sizes) {
  constexpr int64_t kUsualHeadWidth = 64;
  return {.name = "siglip",
          .build = std::bind_front(build, root, sizes),
          .config = {{kHeads, std::max<int64_t>(1, sizes.width / kUsualHeadWidth)}},
          .rules = {.library = ConfigRules::Library::kTransformers,
                    .fixed = {{"model_type", {R"("siglip")", R"("siglip_vision_model")"}},
                              {"hidden_act", {R"("gelu_pytorch_tanh")"}},
                              {"hidden_size", {std::to_string(sizes.width)}},
                              {"num_hidden_layers", {std::to_string(sizes.layers)}},
                              {"patch_size", {std::to_string(sizes.patch)}}},
                    .options = {{kHeads, 12}, {kEpsilon, 1e-6}},
                    .section = "vision_config"}};
}

std::optional<EncoderSpec> recognize(const TensorShapes& file) {
  const std::string root = file.contains("head.probe") ? "" : "vision_model.";
  if (!file.contains(root + "head.probe")) return std::nullopt;
  const Shape& filter = shape_in(file, root + kPatches + "weight", 4);
  SiglipSizes sizes{.patch = filter[2],
                    .side = std::llround(std::sqrt(shape_in(file, root + kPositions, 2)[0])),
                    .width = filter[0],
                    .hidden = shape_in(file, layer_name(root, 0) + "mlp.fc1.weight", 2)[0]};
  while (file.contains(layer_name(root, sizes.layers) + "mlp.fc1.weight")) ++sizes.layers;
  EncoderSpec spec = spec_of(root, sizes);
  // The file may have the text model too.
  for (const auto& [name, shape] : file) {
    if (name.starts_with(root)) spec.tensors[name] = shape;
  }
  return spec;
}

EncoderSpec make_random(const std::string& /*name*/, double width, int crop_size) {
  SiglipSizes sizes{.patch = 16,
                    .side = std::max(1, crop_size / 16),
                    .width = scaled_channels(768, width),
                    .layers = 12};
  if (sizes.width > 64) sizes.width = round_up(sizes.width, 64);
  sizes.hidden = 4 * sizes.width;
  return spec_of("vision_model.", sizes);
}

}  // namespace

SiglipTower::SiglipTower(const nn::Scope& scope, const std::string& root, const SiglipSizes& s)
    : cells_(s.side * s.side),
      width_(s.width),
      patches_(scope, root + kPatches, s.patch, s.width),
      positions_(scope, root + kPositions, {cells_, s.width}),
      last_norm_(scope, root + "post_layernorm.", s.width, s.epsilon) {
  const nn::TransformerBlock::Options options{.width = s.width,
                                              .heads = s.heads,
                                              .feedforward_size = s.hidden,
                                              .activation = kActivation,
                                              .epsilon = s.epsilon};
  for (int64_t i = 0; i < s.layers; ++i)
    blocks_.emplace_back(scope, names_in(layer_name(root, i)), options);
}

nn::Value SiglipTower::operator()(nn::Tape& tape, const nn::Value& images) const {
  const Shape rows{images.shape()[0] * cells_, width_};
  nn::ResidualStream stream{nn::reshape(tape, positions_(tape, patches_(tape, images)), rows)};
  for (const nn::TransformerBlock& block : blocks_) block(tape, stream, {.self = {{cells_}}});
  return last_norm_(tape, stream);
}

EncoderFamily siglip_family() {
  return {"a SigLIP under transformers' names", recognize, {"siglip-base"}, make_random};
}

}  // namespace limn
