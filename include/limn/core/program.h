#pragma once

#include <optional>
#include <string_view>

#include "limn/core/file.h"

namespace limn {

/// The folder of the file that this code is in: the program, liblimn.so or the Python module.
Path own_folder();

// These search beside the program or the library, as in a build folder, and then in the installed
// layout.

/// If the environment variable `variable` is set, it gives the module's path instead.
std::optional<Path> find_module(std::string_view file, const char* variable);
std::optional<Path> find_recipe_folder();

}  // namespace limn
