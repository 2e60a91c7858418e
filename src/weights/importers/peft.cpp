#include "limn/weights/peft.h"

#include <fmt/format.h>

#include <cmath>

#include "limn/core/error.h"
#include "limn/weights/config_file.h"
#include "limn/weights/safetensors.h"

namespace limn {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";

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
  const SafetensorsReader file(folder / "adapter_model.safetensors");
  PeftAdapter adapter{
      .base = config.has("base_model_name_or_path") ? config.text("base_model_name_or_path") : "",
      .rank = config.size("r", 8),
      .alpha = config.number("lora_alpha", 8),
      .tensors = file.tensors()};
  if (config.has("revision")) adapter.base += "@" + config.text("revision");
  if (config.number("use_rslora", 0) != 0) adapter.alpha *= std::sqrt(adapter.rank);

  constexpr std::string_view kPrefix = "base_model.model.";
  for (const auto& entry : file.shapes()) {
    const std::string& name = entry.first;
    if (!name.starts_with(kPrefix) ||
        !(name.ends_with(".lora_A.weight") || name.ends_with(".lora_B.weight"))) {
      throw UnsupportedModel(
          fmt::format("{} has {}, and limn reads only the LoRA matrices of linear layers; merge "
                      "the adapter with PEFT's merge_and_unload, and name the folder that you save",
                      file.path().string(), name));
    }
    adapter.tensors.rename(name, name.substr(kPrefix.size()));
  }
  return adapter;
}

}  // namespace limn
