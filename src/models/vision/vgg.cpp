// VGG-16 and VGG-19 through fc7 (Simonyan and Zisserman, 2015). The grid is the last pooled map.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "limn/core/error.h"
#include "limn/models/encoder.h"
#include "limn/nn/layers.h"
#include "limn/nn/shaping.h"
#include "limn/weights/vgg_names.h"

namespace limn {
namespace {

const VggVariant& variant_of(const EncoderSpec& spec) {
  return *std::ranges::find(kVggVariants, spec.name, &VggVariant::name);
}

int smallest_crop(const EncoderSpec& spec) {
  const std::string last = convolutions_of(variant_of(spec)).back().prefix;
  return vgg_crop_size(spec.tensors.at(last + "bias")[0], spec.tensors.at(kVggFc6 + "weight")[1]);
}

bool has_convolutions_of(const VggVariant& variant, const TensorShapes& file) {
  const std::vector<VggConvolution> places = convolutions_of(variant);
  const auto in_features = [](const auto& entry) { return entry.first.starts_with("features."); };
  return std::ranges::count_if(file, in_features) == 2 * std::ssize(places) &&
         std::ranges::all_of(places,
                             [&](const auto& p) { return file.contains(p.prefix + "weight"); });
}

/// Adds a layer's weight and bias to `spec`.
void add_layer(EncoderSpec& spec, const std::string& prefix, const Shape& weight,
               const std::string& source_prefix) {
  spec.tensors[prefix + "weight"] = weight;
  spec.tensors[prefix + "bias"] = {weight[0]};
  for (const char* part : {"weight", "bias"})
    spec.source_names[prefix + part] = source_prefix + part;
}

/// The shape of a layer's weight, once its bias is seen to match.
Shape weight_of(const TensorShapes& file, const std::string& prefix) {
  for (const char* part : {"weight", "bias"}) {
    const auto found = file.find(prefix + part);
    if (found == file.end() || found->second.elements() == 0) {
      throw Error(fmt::format("it looks like a VGG, but has no {}{}", prefix, part));
    }
  }
  const Shape& weight = file.at(prefix + "weight");
  if (file.at(prefix + "bias") != Shape{weight[0]}) {
    throw Error(fmt::format("{}bias is {}, which does not fit a weight of {}", prefix,
                            to_string(file.at(prefix + "bias")), to_string(weight)));
  }
  return weight;
}

class Vgg final : public Encoder {
 public:
  Vgg(const EncoderSpec& spec, const Options& options, const nn::Scope& scope)
      : scope_(scope),
        first_channels_(spec.tensors.at("features.0.weight")[0]),
        dropout_(options.dropout) {
    int64_t channels = scope.device().info().image_channels;
    for (const VggConvolution& place : convolutions_of(variant_of(spec))) {
      const Shape& weight = spec.tensors.at(place.prefix + "weight");
      const nn::Conv2d::Options conv{.inputs = weight[1],
                                     .outputs = weight[0],
                                     .window = 3,
                                     .params = {.padding = 1},
                                     .activation = nn::Activation::kRelu,
                                     .padded_inputs = channels};
      layers_.push_back({nn::Conv2d(scope, place.prefix, conv), place});
      channels = weight[0];
    }

    const int least = smallest_crop(spec);
    if (options.crop_size < least || options.crop_size >= least + kVggStride) {
      throw UsageError(fmt::format("these VGG weights need a ``crop_size`` of {} to {}, not {}",
                                   least, least + kVggStride - 1, options.crop_size));
    }
    sizes_ = {spec.tensors.at(kVggFc7 + "weight")[0], least / kVggStride, channels};
    for (const std::string& prefix : {kVggFc6, kVggFc7}) {
      const Shape& weight = spec.tensors.at(prefix + "weight");
      fc_.emplace_back(scope, prefix,
                       nn::Linear::Options{.inputs = weight[1],
                                           .outputs = weight[0],
                                           .activation = nn::Activation::kRelu,
                                           .weight = nn::he_normal(weight[1]),
                                           .bias = {}});
    }
    // These two have nine tenths of the weights, and come after nearly all of the arithmetic.
    fc6_weight().is_updated_late = true;
  }

  Sizes sizes() const override { return sizes_; }

  Features forward(nn::Tape& tape, const nn::Value& images,
                   const Tensor& image_ids) const override {
    nn::Value map =
        nn::in_slices(tape, scope_, images, slice_size(images.shape()),
                      [&](const nn::Value& some) { return convolve(tape, some, 0, 2); });
    map = convolve(tape, std::move(map), 2, kVggStages);
    if (fc6_weight().gradient) tape.device().backend().wait_for_update();
    const nn::Value fc6 = fc_[0](tape, nn::flatten(tape, map));
    return {fc_[1](tape, nn::dropout(tape, fc6, dropout_, kInsideEncoder, image_ids)), map};
  }

 private:
  struct Layer {
    nn::Conv2d conv;
    VggConvolution place;
  };

  nn::Parameter& fc6_weight() const { return *fc_[0].parameters().front(); }

  nn::Value convolve(nn::Tape& tape, nn::Value x, int first_stage, int end_stage) const {
    for (const auto& [conv, place] : layers_) {
      if (place.stage < first_stage || place.stage >= end_stage) continue;
      x = place.ends_stage ? conv.with_max_pool(tape, x) : conv(tape, x);
    }
    return x;
  }

  /// The first two stages have the largest maps, and enough tiles in a few images to busy a CPU.
  int64_t slice_size(const Shape& images) const {
    constexpr int64_t kSliceElements = 13 << 20;
    return std::max<int64_t>(1, kSliceElements / (images[1] * images[2] * first_channels_));
  }

  nn::Scope scope_;
  int64_t first_channels_;
  float dropout_;
  Sizes sizes_;
  std::vector<Layer> layers_;
  std::vector<nn::Linear> fc_;
};

std::unique_ptr<Encoder> build(const EncoderSpec& spec, const Encoder::Options& options,
                               const nn::Scope& scope) {
  return std::make_unique<Vgg>(spec, options, scope);
}

EncoderSpec read_spec(const VggVariant& variant, const TensorShapes& file) {
  EncoderSpec spec{std::string(variant.name), build};
  // timm's VGGs are torchvision's weights, so every file of either has ImageNet's mean.
  spec.rules = {.required = false,
                .fixed = {{"architecture", {fmt::format(R"("{}")", variant.name)}}}};
  int64_t channels = 3;
  const auto require_fit = [&](bool fits, const std::string& prefix, const Shape& weight) {
    if (fits) return;
    throw Error(fmt::format("{}weight is {}, which cannot follow a layer of {} channels in a VGG",
                            prefix, to_string(weight), channels));
  };
  for (const VggConvolution& place : convolutions_of(variant)) {
    const Shape weight = weight_of(file, place.prefix);
    require_fit(weight == Shape{weight[0], channels, 3, 3}, place.prefix, weight);
    add_layer(spec, place.prefix, weight, place.prefix);
    channels = weight[0];
  }
  // timm stores the two as convolutions, whose elements are in the same order.
  const bool timm = file.contains("pre_logits.fc1.weight");
  for (const std::string& prefix : {kVggFc6, kVggFc7}) {
    const bool first = prefix == kVggFc6;
    const std::string source = !timm ? prefix : first ? "pre_logits.fc1." : "pre_logits.fc2.";
    const Shape weight = weight_of(file, source);
    const int64_t inputs = weight.elements() / weight[0];
    const int64_t side = first ? std::llround(std::sqrt(inputs / channels)) : 1;
    require_fit(inputs == side * side * channels, source, weight);
    add_layer(spec, prefix, {weight[0], inputs}, source);
    channels = weight[0];
  }
  return spec;
}

std::optional<EncoderSpec> recognize(const TensorShapes& file) {
  for (const VggVariant& variant : kVggVariants) {
    if (has_convolutions_of(variant, file)) return read_spec(variant, file);
  }
  return std::nullopt;
}

EncoderSpec make_random(const std::string& name, double width, int crop_size) {
  if (crop_size < kVggStride) {
    throw UsageError(
        fmt::format("VGG needs a ``crop_size`` of {} or more, not {}", kVggStride, crop_size));
  }
  constexpr std::array kStageChannels{64, 128, 256, 512, 512};
  const int64_t fc_size = scaled_channels(4096, width);

  EncoderSpec spec{name, build};
  int64_t channels = 3;
  for (const VggConvolution& place : convolutions_of(variant_of(spec))) {
    const int64_t outputs = scaled_channels(kStageChannels[place.stage], width);
    add_layer(spec, place.prefix, {outputs, channels, 3, 3}, place.prefix);
    channels = outputs;
  }
  const int64_t side = crop_size / kVggStride;
  add_layer(spec, kVggFc6, {fc_size, channels * side * side}, kVggFc6);
  add_layer(spec, kVggFc7, {fc_size, fc_size}, kVggFc7);
  return spec;
}

}  // namespace

EncoderFamily vgg_family() {
  return {"VGG-16 or VGG-19 (without batch normalisation) under torchvision's or timm's names",
          recognize,
          {"vgg16", "vgg19"},
          make_random};
}

}  // namespace limn
