#include "publisher_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/weights/config_file.h"

namespace limn {
namespace {

using nlohmann::json;

using FixedKeys = ConfigFile::FixedKeys;

constexpr const char* kProcessorFile = "preprocessor_config.json";
constexpr double kWhite = 255;

/// `scale` takes the file's numbers to the scale of 0 to 255.
void read_normalization(const ConfigFile& file, const std::string& mean,
                        const std::string& deviation, double scale, Preprocessing& pixels) {
  pixels.mean = file.channels(mean, scale);
  pixels.deviation = file.channels(deviation, scale);
  if (static_cast<float>(std::ranges::min(pixels.deviation)) <= 0)
    file.refuse(deviation, "and must be positive");
}

/// timm passes these to the model's constructor, so any that is not known here may change it.
void check_model_args(const ConfigFile& args) {
  FixedKeys keys{{"act_layer", {R"("relu")"}},
                 {"global_pool", {R"("avg")"}},
                 {"in_chans", {"3"}},
                 {"output_stride", {"32"}}};
  constexpr std::array kOnlyForTraining{"num_classes", "drop_rate", "drop_path_rate",
                                        "drop_block_rate", "zero_init_last"};
  for (const auto& entry : args.root().items()) {
    if (std::ranges::count(kOnlyForTraining, entry.key()) == 0) keys.try_emplace(entry.key());
  }
  args.require_agreement(keys);
}

void read_timm_config(const ConfigFile& config, Preprocessing& pixels) {
  if (config.has("model_args")) check_model_args(config.section("model_args"));
  // Early files have no sections.
  read_normalization(config.has("pretrained_cfg") ? config.section("pretrained_cfg") : config,
                     "mean", "std", kWhite, pixels);
}

/// These only resize, crop, rescale and normalise. Others swap channels or normalise twice.
void check_processor_class(const ConfigFile& file) {
  const char* key =
      file.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  if (!file.has(key)) return;
  constexpr std::array kModels{"Bit", "CLIP", "ConvNext", "DeiT", "Siglip", "ViT"};
  for (const std::string model : kModels) {
    for (const char* kind :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
      if (file.root()[key] == model + kind) return;
    }
  }
  file.refuse(key, fmt::format("and limn has only the processors of {}", fmt::join(kModels, ", ")));
}

}  // namespace

/// The processor computes (pixel * rescale_factor - image_mean) / image_std.
void read_pixel_scale(const ConfigFile& file, Preprocessing& pixels) {
  const double scale =
      file.number("do_rescale", 1) != 0 ? 1 / file.number("rescale_factor", 1 / kWhite) : 1;
  if (!std::isnormal(static_cast<float>(scale)) || scale < 0)
    file.refuse("rescale_factor", "and must be positive");
  pixels.mean.fill(0);
  pixels.deviation.fill(scale);
  if (file.number("do_normalize", 1) != 0)
    read_normalization(file, "image_mean", "image_std", scale, pixels);
}

namespace {

void check_transformers_config(const ConfigFile& config) {
  config.require_agreement(
      {{"auto_map", {}}, {"quantization_config", {}}, {"num_channels", {"3"}}});
  // A table of 7 x 28 positions has the shape of one of 14 x 14.
  const json size = config.root().value("image_size", json());
  if (size.is_array() && (size.size() != 2 || size[0] != size[1]))
    config.refuse("image_size", "and limn reads only positions that were learnt on a square");
}

[[noreturn]] void ask_for(const char* file, const Snapshot& model, const EncoderSpec& spec) {
  const bool timm = spec.rules.library == ConfigRules::Library::kTimm;
  std::string message = fmt::format(
      "{} has no {}, and the weights of a {} do not say {}. Put {} and the publisher's {} in one "
      "folder, and pass ``cnn_model`` FOLDER",
      model.name(), file, spec.name,
      std::string_view(file) == kConfigFile ? "all that it computes" : "how its pixels are scaled",
      model.weights().size() == 1 ? fmt::format("the weights, named {},", kWeightsFile)
                                  : "the shards, their index",
      timm ? kConfigFile : fmt::format("{} and {}", kConfigFile, kProcessorFile));
  if (timm) {
    message += fmt::format(
        ". torchvision publishes none; for its weights, config.json is:\n"
        R"(  {{"architecture": "{}", "pretrained_cfg": )"
        R"({{"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}}})",
        spec.name);
  }
  throw Error(message);
}

/// These two hold torchvision's weights, whose config.json adds nothing. So a cache that has only
/// their weights needs no network.
bool is_torchvision_vgg(const std::string& name) {
  return name == "timm/vgg16.tv_in1k" || name == "timm/vgg19.tv_in1k";
}

}  // namespace

void apply_publisher_config(const Snapshot& model, EncoderSpec& spec, Preprocessing& pixels) {
  const ConfigRules& rules = spec.rules;
  if (!rules.required && is_torchvision_vgg(model.name()) && !model.knows(kConfigFile)) return;
  const std::optional<Path> path = model.find(kConfigFile);
  if (!path && !rules.required) return;
  if (!path) ask_for(kConfigFile, model, spec);

  const ConfigFile config(*path);
  const bool timm = rules.library == ConfigRules::Library::kTimm;
  const std::string kind = timm ? "architecture" : "model_type";
  if (!config.has(kind)) {
    config.refuse(kind, fmt::format("so it is not the file that {} writes for a {}",
                                    timm ? "timm" : "transformers", spec.name));
  }
  // First, since another model's file is better named as such than by one of its sizes.
  config.require_agreement({{kind, rules.fixed.at(kind)}});
  const ConfigFile own = config.has(rules.section) ? config.section(rules.section) : config;
  own.require_agreement(rules.fixed);
  for (const auto& [key, usual] : rules.options) {
    const double value = own.number(key, usual);
    if (value != spec.option(key)) spec.config[key] = value;
  }
  if (timm) return read_timm_config(config, pixels);

  check_transformers_config(config);
  check_transformers_config(own);
  const std::optional<Path> processor = model.find(kProcessorFile);
  if (!processor) ask_for(kProcessorFile, model, spec);
  const ConfigFile file(*processor);
  check_processor_class(file);
  file.require_agreement({{"auto_map", {}}, {"do_pad", {"false"}}});
  read_pixel_scale(file, pixels);
}

}  // namespace limn
