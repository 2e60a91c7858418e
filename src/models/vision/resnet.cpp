// ResNet (He et al., 2016) of any depth and width. The grid is the last map, and the vector its
// mean.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "limn/models/encoder.h"
#include "limn/nn/norms.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

constexpr int kStages = 4;
/// Puts a bottleneck's stride on its first 1x1 convolution, as the paper does, and not on the 3x3.
constexpr const char* kStrideFirst = "downsample_in_bottleneck";
constexpr const char* kStrideInFirstStage = "downsample_in_first_stage";
using nn::Activation;

/// The prefixes of a convolution and of the normalisation after it.
struct UnitNames {
  std::string conv;
  std::string norm;
};

/// torchvision's, which timm shares, or those of Hugging Face's transformers.
struct Naming {
  bool transformers = false;
  const char* root = "";  ///< "resnet." in the file of transformers' classifier.

  std::string stages() const {
    return transformers ? fmt::format("{}encoder.stages.", root) : "layer";
  }
  UnitNames stem() const {
    return transformers ? within(fmt::format("{}embedder.embedder.", root))
                        : UnitNames{"conv1.", "bn1."};
  }
  UnitNames unit(int stage, size_t index, size_t unit) const {
    const std::string in = block(stage, index);
    if (transformers) return within(fmt::format("{}layer.{}.", in, unit));
    return {fmt::format("{}conv{}.", in, unit + 1), fmt::format("{}bn{}.", in, unit + 1)};
  }
  UnitNames shortcut(int stage, size_t index) const {
    const std::string in = block(stage, index);
    return transformers ? within(in + "shortcut.")
                        : UnitNames{in + "downsample.0.", in + "downsample.1."};
  }

 private:
  static UnitNames within(const std::string& in) {
    return {in + "convolution.", in + "normalization."};
  }
  std::string block(int stage, size_t index) const {
    return transformers ? fmt::format("{}{}.layers.{}.", stages(), stage, index)
                        : fmt::format("layer{}.{}.", stage + 1, index);
  }
};

struct Plan {
  struct Stage {
    size_t blocks = 0;
    std::vector<int64_t>
        channels;  ///< After each of a block's convolutions: two, or a bottleneck's three.
  };

  Naming naming;
  int64_t stem = 0;
  std::array<Stage, kStages> stages;
  bool stride_first = false;
  bool stride_in_first_stage = false;
};

class Unit {
 public:
  Unit(const nn::Scope& scope, const UnitNames& names, nn::Conv2d::Options conv,
       float first_gain = 1)
      : conv_(scope, names.conv, padded(conv)),
        norm_(scope, names.norm, conv.outputs, first_gain) {}

  nn::Value operator()(nn::Tape& tape, const nn::Value& x, Activation activation,
                       const nn::Value& residual = {}) const {
    return conv_.with_norm(tape, x, norm_, activation, residual);
  }

 private:
  static nn::Conv2d::Options padded(nn::Conv2d::Options conv) {
    conv.params.padding = static_cast<int>(conv.window / 2);
    conv.bias = false;
    return conv;
  }

  nn::Conv2d conv_;
  nn::FrozenBatchNorm norm_;
};

class Block {
 public:
  Block(const nn::Scope& scope, const Plan& plan, int stage, size_t index, int64_t inputs) {
    // The statistics are frozen, so only a small last gain keeps a random network's sums from
    // growing.
    constexpr float kLastGain = 0.25F;
    const std::vector<int64_t>& channels = plan.stages[stage].channels;
    const int stride = (stage > 0 || plan.stride_in_first_stage) && index == 0 ? 2 : 1;
    const size_t strided = plan.stride_first ? 0 : channels.size() - 2;
    for (size_t i = 0; i < channels.size(); ++i) {
      const nn::Conv2d::Options conv{.inputs = i == 0 ? inputs : channels[i - 1],
                                     .outputs = channels[i],
                                     .window = channels.size() == 2 || i == 1 ? 3 : 1,
                                     .params = {i == strided ? stride : 1}};
      units_.emplace_back(scope, plan.naming.unit(stage, index, i), conv,
                          i + 1 == channels.size() ? kLastGain : 1);
    }
    if (stride == 1 && inputs == channels.back()) return;
    shortcut_.emplace(
        scope, plan.naming.shortcut(stage, index),
        nn::Conv2d::Options{
            .inputs = inputs, .outputs = channels.back(), .window = 1, .params = {stride}});
  }

  nn::Value operator()(nn::Tape& tape, nn::Value x) const {
    const nn::Value residual = shortcut_ ? (*shortcut_)(tape, x, Activation::kNone) : x;
    for (const Unit& unit : units_)
      x = unit(tape, x, Activation::kRelu, &unit == &units_.back() ? residual : nn::Value());
    return x;
  }

 private:
  std::vector<Unit> units_;
  std::optional<Unit> shortcut_;
};

class ResNet final : public Encoder {
 public:
  ResNet(const Plan& plan, const Options& options, const nn::Scope& scope)
      : scope_(scope),
        stem_(scope, plan.naming.stem(),
              {.inputs = 3,
               .outputs = plan.stem,
               .window = 7,
               .params = {2},
               .padded_inputs = scope.device().info().image_channels}) {
    int64_t channels = plan.stem;
    for (int stage = 0; stage < kStages; ++stage) {
      for (size_t index = 0; index < plan.stages[stage].blocks; ++index) {
        blocks_.emplace_back(scope, plan, stage, index, channels);
        channels = plan.stages[stage].channels.back();
      }
    }
    sizes_ = {channels, ceil_div(options.crop_size, plan.stride_in_first_stage ? 64 : 32),
              channels};
  }

  Sizes sizes() const override { return sizes_; }

  Features forward(nn::Tape& tape, const nn::Value& images,
                   const Tensor& /*image_ids*/) const override {
    constexpr int64_t kImagesInASlice = 8;
    const nn::Value map =
        nn::in_slices(tape, scope_, images, kImagesInASlice, [&](const nn::Value& some) {
          nn::Value x = nn::max_pool(tape, stem_(tape, some, Activation::kRelu), {3, {2, 1}});
          for (const Block& block : blocks_) x = block(tape, std::move(x));
          return x;
        });
    return {nn::reshape(tape, nn::average_pool(tape, map, 1), {map.shape()[0], sizes_.vector}),
            map};
  }

 private:
  nn::Scope scope_;
  Unit stem_;
  std::vector<Block> blocks_;
  Sizes sizes_;
};

std::unique_ptr<Encoder> build(Plan plan, const EncoderSpec& spec, const Encoder::Options& options,
                               const nn::Scope& scope) {
  if (plan.naming.transformers) {
    plan.stride_first = spec.option(kStrideFirst) != 0;
    plan.stride_in_first_stage = spec.option(kStrideInFirstStage) != 0;
  }
  return std::make_unique<ResNet>(plan, options, scope);
}

/// timm's resnetaa50 and resnetblur50 have the tensors of its resnet50, and compute other features.
ConfigRules timm_rules(const std::string& name) {
  return {.fixed = {
              {"architecture", {fmt::format(R"("{}")", name), fmt::format(R"("wide_{}_2")", name)}},
              {"global_pool", {R"("avg")"}}}};
}

ConfigRules transformers_rules(const Plan& plan) {
  std::vector<size_t> depths;
  std::vector<int64_t> widths;
  for (const Plan::Stage& stage : plan.stages) {
    depths.push_back(stage.blocks);
    widths.push_back(stage.channels.back());
  }
  const bool basic = plan.stages[0].channels.size() == 2;
  return {.library = ConfigRules::Library::kTransformers,
          .fixed = {{"model_type", {R"("resnet")"}},
                    {"hidden_act", {R"("relu")"}},
                    {"layer_type", {basic ? R"("basic")" : R"("bottleneck")"}},
                    {"embedding_size", {std::to_string(plan.stem)}},
                    {"depths", {fmt::format("[{}]", fmt::join(depths, ","))}},
                    {"hidden_sizes", {fmt::format("[{}]", fmt::join(widths, ","))}}},
          .options = {{kStrideFirst, 0}, {kStrideInFirstStage, 0}}};
}

EncoderSpec spec_of(const Plan& plan) {
  size_t layers = 2;  // The stem, and the classifier that limn leaves out.
  for (const Plan::Stage& stage : plan.stages) layers += stage.blocks * stage.channels.size();
  const std::string name = fmt::format("resnet{}", layers);
  return {.name = name,
          .build = std::bind_front(build, plan),
          .rules = plan.naming.transformers ? transformers_rules(plan) : timm_rules(name)};
}

std::optional<EncoderSpec> recognize(const TensorShapes& file) {
  const auto has = [&](const UnitNames& unit) { return file.contains(unit.conv + "weight"); };
  const auto outputs = [&](const UnitNames& unit) {
    return shape_in(file, unit.conv + "weight", 4)[0];
  };
  Naming naming;
  for (const char* root : {"", "resnet."}) {
    if (has(Naming{true, root}.stem())) naming = {true, root};
  }
  if (!has(naming.unit(0, 0, 0))) return std::nullopt;

  Plan plan{naming, outputs(naming.stem())};
  const size_t units = has(naming.unit(0, 0, 2)) ? 3 : 2;
  for (int index = 0; index < kStages; ++index) {
    Plan::Stage& stage = plan.stages[index];
    for (size_t i = 0; i < units; ++i) stage.channels.push_back(outputs(naming.unit(index, 0, i)));
    while (has(naming.unit(index, stage.blocks, 0))) ++stage.blocks;
  }
  EncoderSpec spec = spec_of(plan);
  for (const auto& [name, shape] : file) {
    const bool inside = name.starts_with(naming.stages()) || name.starts_with(naming.stem().conv) ||
                        name.starts_with(naming.stem().norm);
    if (inside && !name.ends_with("num_batches_tracked")) spec.tensors[name] = shape;
  }
  return spec;
}

EncoderSpec make_random(const std::string& name, double width, int /*crop_size*/) {
  static const std::map<std::string, std::array<size_t, kStages>> blocks{
      {"resnet18", {2, 2, 2, 2}},
      {"resnet34", {3, 4, 6, 3}},
      {"resnet50", {3, 4, 6, 3}},
      {"resnet101", {3, 4, 23, 3}},
      {"resnet152", {3, 8, 36, 3}}};
  Plan plan{.stem = scaled_channels(64, width)};
  for (int stage = 0; stage < kStages; ++stage) {
    const int64_t channels = scaled_channels(64 << stage, width);
    plan.stages[stage] = {blocks.at(name)[stage], {channels, channels}};
    if (name != "resnet18" && name != "resnet34")
      plan.stages[stage].channels.push_back(4 * channels);
  }
  return spec_of(plan);
}

}  // namespace

EncoderFamily resnet_family() {
  return {"a ResNet under torchvision's, timm's or transformers' names",
          recognize,
          {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"},
          make_random};
}

}  // namespace limn
