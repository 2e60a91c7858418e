#pragma once

#include "json_input.h"

namespace limn {

/// People wrap a list of records in many ways: under "data", under the names of splits, keyed by
/// number or by file, or column by column as pandas does. Makes a plain list of any of those, and
/// leaves other values as they are.
void unwrap_records(nlohmann::json& root);

}  // namespace limn
