#include "limn/models/open_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <nlohmann/json.hpp>
#include "limn/core/error.h"
#include "limn/models/registry.h"
#include "limn/weights/base_model.h"
#include "limn/weights/peft.h"

namespace limn {
namespace {

using nlohmann::json;

const ModelFamily& family_of(const Path& config_file) {
  const ConfigFile config(config_file);
  const json type = config.root().value("model_type", json());
  std::vector<std::string> known;
  for (const ModelFamily& family : model_families()) {
    for (const std::string& published : family.published_types) {
      if (type == published) return family;
      known.push_back(published);
    }
  }
  config.refuse("model_type", fmt::format("and limn captions only with {}, such as {}; an image "
                                          "encoder goes to train's ``cnn_model``",
                                          fmt::join(known, " or "), kDefaultModel));
}

/// People name a file inside a model's folder as often as the folder.
Path folder_of(const Path& name) {
  std::error_code ignored;
  if (is_directory(name, ignored)) return name;
  const Path parent = name.has_parent_path() ? name.parent_path() : ".";
  const bool is_part = (name.filename() == kWeightsFile && exists(parent / kConfigFile, ignored)) ||
                       name.filename() == "adapter_model.safetensors";
  return is_part && exists(name, ignored) ? parent : Path();
}

bool is_published(const std::string& name) {
  std::error_code ignored;
  const Path folder = folder_of(name);
  // A missing "runs/best" is a slip in a path, and is no business of the hub's.
  if (is_hub_name(name)) return !is_directory(*Path(name).begin(), ignored);
  return (!folder.empty() && (exists(folder / kConfigFile, ignored) || is_peft_adapter(folder)));
}

std::shared_ptr<const BaseModel> open_base(const std::string& name, const std::string& setting,
                                           Progress& progress) {
  const Path folder = folder_of(name);
  if (std::error_code ignored; !folder.empty() && exists(folder / kConfigFile, ignored))
    family_of(folder / kConfigFile);
  const Snapshot files(folder.empty() ? name : folder.string(), progress, sleep_unless_cancelled,
                       {setting, family_of});
  if (const std::optional<Path> config = files.find(kConfigFile)) family_of(*config);
  return std::make_shared<BaseModel>(files);
}

/// `names` are tried in order.
std::shared_ptr<const BaseModel> find_base(const ModelName& model, std::vector<std::string> names,
                                           Progress& progress) {
  if (!model.base.empty()) names = {model.base};
  if (!is_published(names.back())) {
    throw Error(
        fmt::format("{} needs the model that it was fine-tuned from, which is not at '{}'; give "
                    "that model's folder or Hugging Face name as ``base_model``",
                    model.name, names.back()));
  }
  for (const std::string& name : names) {
    try {
      return open_base(name, "base_model", progress);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      if (&name == &names.back()) throw;
    }
  }
  return nullptr;
}

std::shared_ptr<const BaseModel> find_own_base(const ModelName& model, const Checkpoint& checkpoint,
                                               Progress& progress) {
  std::string name;
  std::string revision;
  std::string hash;
  checkpoint.read_metadata([&](const json& metadata) {
    name = metadata.at("base").at("name");
    revision = metadata["base"].at("revision");
    hash = metadata["base"].at("hash");
  });
  // Some mirrors serve only branches, and the hash tells whether the branch has the same weights.
  std::vector names{name};
  if (!revision.empty()) names.insert(names.begin(), name + "@" + revision);
  std::shared_ptr<const BaseModel> base = find_base(model, names, progress);
  if (base->hash() == hash) return base;
  throw Error(
      fmt::format("{} was fine-tuned from {}, whose weights had the hash {}, but those of {} have "
                  "{}, so it is a different base; give the original as ``base_model``",
                  model.name, names.front(), hash, base->name(), base->hash()));
}

std::shared_ptr<const Checkpoint> open_published(const ModelName& model, Progress& progress) {
  const Path folder = folder_of(model.name);
  std::optional<PeftAdapter> adapter;
  if (!folder.empty() && is_peft_adapter(folder)) adapter = read_peft_adapter(folder);
  json metadata{{"iter", 0}, {"settings", json::object()}, {"architecture", json::object()}};
  std::shared_ptr<const BaseModel> base;
  if (!adapter) base = open_base(model.name, model.setting, progress);
  const Path exported =
      (adapter ? folder : base->config().path().parent_path()) / kExportMetadataFile;
  if (std::error_code absent; exists(exported, absent))
    metadata.update(ConfigFile(exported).root());
  if (adapter && metadata.contains("base")) {
    base = find_own_base(model, Checkpoint(model.name, adapter->tensors, metadata), progress);
  } else if (adapter) {
    base = find_base(model, {adapter->base}, progress);
  }

  const ModelFamily& family = family_of(base->config().path());
  metadata["model_type"] = family.name;
  TensorFile tensors = adapter ? adapter->tensors : TensorFile(base->config().path());
  if (adapter) {
    metadata["architecture"] = {{"lora_rank", adapter->rank}, {"lora_alpha", adapter->alpha}};
    for (const auto& entry : adapter->tensors.shapes())
      tensors.rename(entry.first, family.own_name(entry.first));
  }
  auto checkpoint =
      std::make_shared<Checkpoint>(model.name, std::move(tensors), std::move(metadata));
  checkpoint->base = std::move(base);
  return checkpoint;
}

}  // namespace

std::shared_ptr<const Checkpoint> open_model(const ModelName& model, Progress& progress) {
  if (is_published(model.name)) return open_published(model, progress);
  auto checkpoint = std::make_shared<Checkpoint>(find_checkpoint(model.setting, model.name),
                                                 std::bind_front(&Progress::log, &progress));
  if (checkpoint->needs_base() && model.wants_base)
    checkpoint->base = find_own_base(model, *checkpoint, progress);
  return checkpoint;
}

bool is_pretrained(const std::string& name) {
  return is_published(name) || is_fine_tuned_checkpoint(name);
}

}  // namespace limn
