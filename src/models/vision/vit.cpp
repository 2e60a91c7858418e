// The Vision Transformer (Dosovitskiy et al., 2021), and DINOv2 (Oquab et al., 2024), which adds a
// gain to each branch. The vector is the class token, and the grid the other tokens.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "limn/core/error.h"
#include "limn/models/encoder.h"
#include "limn/nn/patch_positions.h"
#include "limn/nn/shaping.h"
#include "limn/nn/transformer_block.h"

namespace limn {
namespace {

constexpr const char* kHeads = "num_attention_heads";
constexpr const char* kEpsilon = "layer_norm_eps";
constexpr int64_t kUsualHeadWidth = 64;

/// What the two call the parts of a layer, in Hugging Face's transformers.
struct Variant {
  const char* name;
  const char* first_norm;
  const char* second_norm;
  const char* expand;
  const char* contract;
  bool layer_scale;
  double epsilon;
};
constexpr Variant kVit{
    "vit", "layernorm_before.", "layernorm_after.", "intermediate.dense.", "output.dense.", false,
    1e-12};
constexpr Variant kDinoV2{"dinov2", "norm1.", "norm2.", "mlp.fc1.", "mlp.fc2.", true, 1e-6};

struct Plan {
  Variant variant = kVit;
  std::string root;  ///< "vit." in a classifier's file.
  int64_t patch = 0;
  int64_t learnt_side = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  int layers = 0;

  std::string patches() const { return root + "embeddings.patch_embeddings.projection."; }
  std::string token() const { return root + "embeddings.cls_token"; }
  std::string positions() const { return root + "embeddings.position_embeddings"; }
  std::string layer(int index) const { return fmt::format("{}encoder.layer.{}.", root, index); }
};

nn::TransformerBlock::Names names_in(const std::string& in, const Variant& variant) {
  return {.self_norm = in + variant.first_norm,
          .self_attention = {in + "attention.attention.query.", in + "attention.attention.key.",
                             in + "attention.attention.value.", in + "attention.output.dense."},
          .feedforward_norm = in + variant.second_norm,
          .expand = in + variant.expand,
          .contract = in + variant.contract,
          .attention_scale = variant.layer_scale ? in + "layer_scale1.lambda1" : "",
          .feedforward_scale = variant.layer_scale ? in + "layer_scale2.lambda1" : ""};
}

class VisionTransformer final : public Encoder {
 public:
  VisionTransformer(const Plan& plan, int64_t side, int64_t heads, float epsilon,
                    const nn::Scope& scope)
      : scope_(scope),
        side_(side),
        width_(plan.width),
        patches_(scope, plan.patches(), plan.patch, plan.width),
        positions_(scope, plan.token(), plan.positions(), {plan.width, plan.learnt_side, side}),
        last_norm_(scope, plan.root + "layernorm.", plan.width, epsilon) {
    const nn::TransformerBlock::Options options{.width = plan.width,
                                                .heads = heads,
                                                .feedforward_size = plan.hidden,
                                                .activation = ops::ActivationFunction::kGelu,
                                                .epsilon = epsilon};
    for (int i = 0; i < plan.layers; ++i)
      layers_.emplace_back(scope, names_in(plan.layer(i), plan.variant), options);
  }

  Sizes sizes() const override { return {width_, side_, width_}; }

  Features forward(nn::Tape& tape, const nn::Value& images,
                   const Tensor& /*image_ids*/) const override {
    constexpr int64_t kImagesInASlice = 4;
    const int64_t cells = side_ * side_;
    const nn::Value tokens =
        nn::in_slices(tape, scope_, images, kImagesInASlice, [&](const nn::Value& some) {
          nn::ResidualStream stream{positions_(tape, patches_(tape, some))};
          for (const nn::TransformerBlock& layer : layers_)
            layer(tape, stream, {.self = {{1 + cells}}});
          return nn::reshape(tape, last_norm_(tape, stream), {some.shape()[0], 1 + cells, width_});
        });
    const nn::Value grid = nn::slice_columns(tape, tokens, width_, cells * width_);
    return {nn::slice_columns(tape, tokens, 0, width_),
            nn::reshape(tape, grid, {images.shape()[0], side_, side_, width_})};
  }

 private:
  nn::Scope scope_;
  int64_t side_;
  int64_t width_;
  nn::PatchEmbedding patches_;
  nn::PatchPositions positions_;
  nn::LayerNorm last_norm_;
  std::vector<nn::TransformerBlock> layers_;
};

std::unique_ptr<Encoder> build(const Plan& plan, const EncoderSpec& spec,
                               const Encoder::Options& options, const nn::Scope& scope) {
  if (options.crop_size < plan.patch) {
    throw UsageError(fmt::format("this encoder needs a ``crop_size`` of {} or more, not {}",
                                 plan.patch, options.crop_size));
  }
  const double heads = spec.option(kHeads);
  if (heads < 1 || heads != std::floor(heads) || std::fmod(plan.width, heads) != 0) {
    throw Error(fmt::format("the encoder's {} is {}, which does not divide its width of {}", kHeads,
                            heads, plan.width));
  }
  const double epsilon = spec.option(kEpsilon);
  if (epsilon <= 0) {
    throw Error(fmt::format("the encoder's {} is {}, and must be positive", kEpsilon, epsilon));
  }
  return std::make_unique<VisionTransformer>(plan, options.crop_size / plan.patch,
                                             std::llround(heads), epsilon, scope);
}

ConfigRules rules_of(const Plan& plan) {
  return {
      .library = ConfigRules::Library::kTransformers,
      .fixed = {{"model_type", {fmt::format(R"("{}")", plan.variant.name)}},
                // Both are the exact GELU. The other names stand for approximations of it.
                {"hidden_act", {R"("gelu")", R"("gelu_python")"}},
                {"hidden_size", {std::to_string(plan.width)}},
                {"num_hidden_layers", {std::to_string(plan.layers)}},
                {"patch_size", {std::to_string(plan.patch), fmt::format("[{0},{0}]", plan.patch)}},
                {"qkv_bias", {"true"}},
                {"use_swiglu_ffn", {"false"}},
                {"apply_layernorm", {"true"}}},
      .options = {{kHeads, 12}, {kEpsilon, plan.variant.epsilon}}};
}

EncoderSpec spec_of(const Plan& plan) {
  return {.name = plan.variant.name,
          .build = std::bind_front(build, plan),
          .config = {{kHeads, std::max<int64_t>(1, plan.width / kUsualHeadWidth)},
                     {kEpsilon, plan.variant.epsilon}},
          .rules = rules_of(plan)};
}

std::optional<EncoderSpec> recognize(const TensorShapes& file) {
  Plan plan;
  for (const char* root : {"vit.", "dinov2."}) {
    if (file.contains(Plan{.root = root}.token())) plan.root = root;
  }
  if (!file.contains(plan.token())) return std::nullopt;
  if (file.contains(plan.layer(0) + "layer_scale1.lambda1")) plan.variant = kDinoV2;
  const Shape& filter = shape_in(file, plan.patches() + "weight", 4);
  plan.width = filter[0];
  plan.patch = filter[2];
  plan.learnt_side =
      std::max(1LL, std::llround(std::sqrt(shape_in(file, plan.positions(), 3)[1] - 1)));
  plan.hidden = shape_in(file, plan.layer(0) + plan.variant.expand + "weight", 2)[0];
  while (file.contains(plan.layer(plan.layers) + plan.variant.expand + "weight")) ++plan.layers;

  EncoderSpec spec = spec_of(plan);
  for (const auto& [name, shape] : file) {
    for (const char* part : {"embeddings.", "encoder.", "layernorm."}) {
      if (name.starts_with(plan.root + part) && !name.ends_with("mask_token"))
        spec.tensors[name] = shape;
    }
  }
  return spec;
}

EncoderSpec make_random(const std::string& name, double width, int crop_size) {
  const bool dino = name == "dinov2-small";
  Plan plan{.variant = dino ? kDinoV2 : kVit,
            .patch = dino ? 14 : 16,
            .width = scaled_channels(dino ? 384 : 768, width),
            .layers = 12};
  if (plan.width > kUsualHeadWidth) plan.width = round_up(plan.width, kUsualHeadWidth);
  plan.hidden = 4 * plan.width;
  plan.learnt_side = crop_size / plan.patch;
  return spec_of(plan);
}

}  // namespace

EncoderFamily vit_family() {
  return {"a ViT or DINOv2 under transformers' names",
          recognize,
          {"vit-base", "dinov2-small"},
          make_random};
}

}  // namespace limn
