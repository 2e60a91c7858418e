#pragma once

#include <nlohmann/json_fwd.hpp>

#include "limn/weights/checkpoint.h"

namespace limn {

/// What a model is and how it was trained, under the keys of `info` in docs/commands.md. A key
/// whose value was not recorded is null. A fine-tuned checkpoint is described without its base.
nlohmann::json model_info(const Checkpoint& model);

}  // namespace limn
