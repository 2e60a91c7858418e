#pragma once

#include <optional>
#include <string_view>

#include "limn/core/file.h"

namespace limn {

// Each looks where the build leaves such a file, and where an installation has it.

/// `variable`, if it is set, names the module in their place.
std::optional<Path> find_module(std::string_view file, const char* variable);
std::optional<Path> find_recipe_folder();

}  // namespace limn
