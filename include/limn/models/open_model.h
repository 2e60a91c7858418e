#pragma once

#include <memory>

#include "limn/core/progress.h"
#include "limn/weights/checkpoint.h"

namespace limn {

/// What `caption` and `train --captions` use if no model is named.
inline constexpr const char* kDefaultModel = "HuggingFaceTB/SmolVLM-256M-Instruct";

/// In an exported folder: the part of a checkpoint's metadata that other programs have no place
/// for.
inline constexpr const char* kExportMetadataFile = "limn.json";

struct ModelName {
  std::string setting;  ///< The one that gave the name, for messages.
  /// A checkpoint, a Hugging Face name, a transformers folder or a PEFT adapter's folder.
  std::string name;
  std::string base;        ///< Where the model's base is now, if not where the model says.
  bool wants_base = true;  ///< If not, a checkpoint is opened alone, and can only be described.
};

/// Opens a model in any of those forms, with its base if it has one, which may be downloaded.
/// Throws if that base is not the one that the model was fine-tuned from.
std::shared_ptr<const Checkpoint> open_model(const ModelName& model, Progress& progress);

/// Whether the model is a published one, or was fine-tuned from one. This downloads nothing.
bool is_pretrained(const std::string& name);

}  // namespace limn
