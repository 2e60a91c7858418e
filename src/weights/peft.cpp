#include "limn/weights/peft.h"

#include <fmt/format.h>

#include <cmath>

#include <nlohmann/json.hpp>
#include <set>
#include "limn/core/error.h"
#include "limn/weights/config_file.h"
#include "limn/weights/safetensors.h"

namespace limn {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr std::string_view kPeftPrefix = "base_model.model.";

void require_plain_lora(const ConfigFile& config) {
  // The other ways to initialise an adapter change the base model's weights too.
  config.require_agreement(
      {{"peft_type", {R"("LORA")"}},
       {"bias", {R"("none")"}},
       {"init_lora_weights", {"true", "false", R"("gaussian")", R"("eva")", R"("orthogonal")"}}});
  // The file's tensors say which layers are adapted, so the keys that chose them need no reading.
  config.require_known({"peft_type",
                        "bias",
                        "init_lora_weights",
                        "r",
                        "lora_alpha",
                        "use_rslora",
                        "base_model_name_or_path",
                        "revision",
                        "target_modules",
                        "exclude_modules",
                        "layers_to_transform",
                        "layers_pattern",
                        "lora_dropout",
                        "task_type",
                        "inference_mode",
                        "auto_mapping",
                        "peft_version",
                        "eva_config",
                        "megatron_core",
                        "qalora_group_size"});
}

}  // namespace

bool is_peft_adapter(const Path& folder) {
  std::error_code ignored;
  return exists(folder / kAdapterConfig, ignored);
}

PeftAdapter read_peft_adapter(const Path& folder) {
  const ConfigFile config(folder / kAdapterConfig);
  require_plain_lora(config);
  const SafetensorsReader file(folder / kAdapterWeights);
  PeftAdapter adapter{
      .base = config.has("base_model_name_or_path") ? config.text("base_model_name_or_path") : "",
      .rank = config.size("r", 8),
      .alpha = config.number("lora_alpha", 8),
      .tensors = file.tensors()};
  if (config.has("revision")) adapter.base += "@" + config.text("revision");
  if (config.number("use_rslora", 0) != 0) adapter.alpha *= std::sqrt(adapter.rank);

  for (const auto& entry : file.shapes()) {
    const std::string& name = entry.first;
    if (!name.starts_with(kPeftPrefix) || !is_lora_matrix(name)) {
      throw UnsupportedModel(
          fmt::format("{} has {}, and limn reads only the LoRA matrices of linear layers; merge "
                      "the adapter with PEFT's merge_and_unload, and name the folder that you save",
                      file.path().string(), name));
    }
    adapter.tensors.rename(name, name.substr(kPeftPrefix.size()));
  }
  return adapter;
}

void write_peft_adapter(const Path& folder, const PeftAdapter& adapter) {
  TensorShapes shapes;
  std::set<std::string> layers;
  for (const auto& [name, shape] : adapter.tensors.shapes()) {
    shapes[std::string(kPeftPrefix) + name] = shape;
    layers.insert(name.substr(0, name.rfind(".lora_")));
  }
  const SafetensorsMetadata metadata{{"format", "pt"}};
  SafetensorsWriter writer(folder / kAdapterWeights, shapes, metadata);
  for (const auto& entry : adapter.tensors.shapes())
    adapter.tensors.read_in_pieces(entry.first,
                                   std::bind_front(&SafetensorsWriter::append, &writer));
  writer.commit(metadata);

  // The layers are named in full, since a bare "q_proj" would match those of the tower too.
  nlohmann::json config{{"peft_type", "LORA"},    {"base_model_name_or_path", adapter.base},
                        {"r", adapter.rank},      {"lora_alpha", adapter.alpha},
                        {"lora_dropout", 0.0},    {"bias", "none"},
                        {"inference_mode", true}, {"target_modules", layers}};
  if (adapter.alpha == std::floor(adapter.alpha))
    config["lora_alpha"] = std::llround(adapter.alpha);
  write_json_file(folder / kAdapterConfig, config);
}

}  // namespace limn
