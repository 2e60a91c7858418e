#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "limn/weights/snapshot.h"

namespace limn {

/// The README.md of an export, from what `model_info` says of the model. A card is made to be
/// published, so it names no folder of the user's.
std::string model_card(const std::string& format, const nlohmann::json& info, const Snapshot& base,
                       Progress& progress);

}  // namespace limn
