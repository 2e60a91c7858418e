#include "limn/exports/export_model.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/models/model_builder.h"
#include "limn/models/model_info.h"
#include "limn/models/open_model.h"
#include "limn/weights/merged_weights.h"
#include "limn/weights/peft.h"
#include "limn/weights/safetensors.h"
#include "model_card.h"

namespace limn {
namespace {

using nlohmann::json;

/// Gathers an export's files inside their folder, which may be a mount point, and moves them up
/// once all are whole.
class Staging {
 public:
  explicit Staging(const Path& folder)
      : path_(folder / fmt::format(".partial{}", getpid())), is_new_(!exists(folder)) {
    if (!is_new_ && !(is_directory(folder) && is_empty(folder)))
      throw Error(fmt::format(
          "{} exists and is not an empty folder; remove it, or choose another ``output``",
          folder.string()));
    make_folder(path_);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    remove_all(path_, ignored);
    // This removes only a folder that is still empty.
    if (is_new_) remove(path_.parent_path(), ignored);
  }

  const Path& path() const { return path_; }

  std::vector<std::string> commit() const {
    std::vector<std::string> names;
    for (const auto& file : std::filesystem::directory_iterator(path_))
      names.push_back(file.path().filename());
    std::ranges::sort(names);
    for (const std::string& name : names) rename(path_ / name, path_.parent_path() / name);
    return names;
  }

 private:
  Path path_;
  bool is_new_;
};

class Exporter {
 public:
  Exporter(const Checkpoint& model, Progress& progress)
      : model_(model),
        base_(*model.base),
        progress_(progress),
        config_(read_config(model)),
        info_(model_info(model)),
        files_(base_.source(), progress, sleep_unless_cancelled, {.setting = "base_model"}) {
    for (const auto& entry : model.tensors().shapes()) {
      if (!entry.first.starts_with("optimizer."))
        trained_[config_->published_name(entry.first)] = entry.first;
    }
  }

  void write(const std::string& format, const Path& folder) const {
    write_file_atomically(folder / "README.md", model_card(format, info_, files_, progress_));
    if (format == "gguf") return write_gguf(folder);
    if (format == "peft") write_adapter(folder);
    if (format == "transformers") write_merged(folder);
    write_processor(folder);
    write_json_file(folder / kExportMetadataFile, own_metadata(format == "peft"));
  }

 private:
  int64_t rank() const { return info_["architecture"].value("lora_rank", 0); }
  double alpha() const { return info_["architecture"].value("lora_alpha", 0.0); }
  MergedWeights merged() const {
    return {base_, model_.tensors(), trained_,
            rank() > 0 ? alpha() / static_cast<double>(rank()) : 0};
  }

  void write_gguf(const Path& folder) const {
    const MergedWeights weights = merged();
    const std::map<std::string, GgufFile> files = config_->as_gguf(weights);
    if (files.empty())
      throw Error(
          fmt::format("llama.cpp has no {} model; export it ``to`` transformers", config_->family));
    for (const auto& [name, file] : files) file.write(folder / name, progress_);
  }

  void write_adapter(const Path& folder) const {
    const auto is_adapter = [](const auto& entry) { return is_lora_matrix(entry.first); };
    if (trained_.empty() || !std::ranges::all_of(trained_, is_adapter)) {
      throw Error(fmt::format(
          "{} {}, so it is no PEFT adapter; export it ``to`` transformers or gguf",
          model_.path().string(),
          std::ranges::any_of(trained_, is_adapter) ? "has trained weights beside its LoRA adapters"
                                                    : "has no LoRA adapters"));
    }
    write_peft_adapter(folder, {base_.name(), rank(), alpha(), model_.tensors().renamed(trained_)});
  }

  /// The weights are written in fp32, because bf16 would round most of what an adapter adds away.
  void write_merged(const Path& folder) const {
    const MergedWeights weights = merged();
    const SafetensorsMetadata metadata{{"format", "pt"}};
    SafetensorsWriter writer(folder / kWeightsFile, weights.shapes(), metadata);
    for (const auto& entry : weights.shapes()) {
      progress_.throw_if_cancelled();
      writer.append(weights.read(entry.first));
    }
    writer.commit(metadata);

    json config = base_.config().root();
    config["dtype"] = "float32";
    const auto set_type = [](json& section) {
      for (const char* key : {"dtype", "torch_dtype"}) {
        if (section.contains(key)) section[key] = "float32";
      }
    };
    set_type(config);
    for (json& section : config) set_type(section);
    write_json_file(folder / kConfigFile, config);
    write_json_file(folder / "generation_config.json",
                    {{"eos_token_id", config_->tokenizer->special_tokens().eos},
                     {"pad_token_id", config_->tokenizer->special_tokens().eos},
                     {"max_new_tokens", config_->max_length}});
  }

  void write_processor(const Path& folder) const {
    json pictures = base_.image_processor().root();
    pictures["do_image_splitting"] = false;
    write_json_file(folder / "preprocessor_config.json", pictures);
    if (const std::optional<Path> shared = files_.find("processor_config.json")) {
      json processor = ConfigFile(*shared).root();
      if (processor.contains("image_processor")) processor["image_processor"] = pictures;
      write_json_file(folder / shared->filename(), processor);
    }
    write_file_atomically(folder / "chat_template.jinja", base_.chat_template());
    for (const char* name : {"tokenizer.json", "tokenizer_config.json"}) {
      if (const std::optional<Path> file = files_.find(name))
        write_file_atomically(folder / name, read_file(*file));
    }
  }

  /// What limn needs to caption as before, and to leave the training images out of a score. The
  /// run's paths are left out, since exports are shared.
  json own_metadata(bool with_base) const {
    json kept{{"settings", json::object()}, {"iter", info_["iter"]}};
    json all;
    config_->write(all);
    for (const char* key : {"prompt", "max_length", "tokenizer"}) kept[key] = all.at(key);
    if (with_base) kept["base"] = all.at("base");
    for (const char* key : {"length_penalty", "no_repeat_trigrams"}) {
      if (info_["settings"].contains(key)) kept["settings"][key] = info_["settings"][key];
    }
    model_.read_metadata([&](const json& metadata) {
      for (const char* key : {"best", "trained_on", "trained_on_fingerprints"}) {
        if (metadata.contains(key)) kept[key] = metadata[key];
      }
    });
    return kept;
  }

  const Checkpoint& model_;
  const BaseModel& base_;
  Progress& progress_;
  std::shared_ptr<const ModelConfig> config_;
  json info_;
  Snapshot files_;
  std::map<std::string, std::string> trained_;  ///< The model's own names, by the publisher's.
};

}  // namespace

const std::vector<std::string>& export_formats() {
  static const std::vector<std::string> formats{"transformers", "peft", "gguf"};
  return formats;
}

std::vector<std::string> export_model(const std::shared_ptr<const Checkpoint>& model,
                                      const std::string& format, const Path& folder,
                                      Progress& progress) {
  if (!model->base) {
    const std::shared_ptr<const ModelConfig> config = read_config(*model);
    const ModelOutline outline = config->outline();
    throw Error(fmt::format(
        "{} is a {} into limn's own {} decoder, which no other program has. SmolVLM, "
        "and any model that was fine-tuned from it, can be exported; this one runs "
        "with limn {}, and from Python with limn.load",
        model->path().string(), outline.encoder, outline.decoder, terms_of(config->task).name));
  }
  const Staging staging(folder);

  Exporter(*model, progress).write(format, staging.path());
  return staging.commit();
}

}  // namespace limn
