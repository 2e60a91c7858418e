#pragma once

#include <string>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn::hub {

/// Returns why `file` is not a whole safetensors or JSON file, or an empty string. `name` gives the
/// type. This catches a proxy's own page, and truncation that no HTTP header would show.
std::string find_corruption(const File& file, const std::string& name);

/// Returns the file's SHA-256 in lower-case hexadecimal.
std::string sha256_of(const File& file, const Progress& progress);

}  // namespace limn::hub
