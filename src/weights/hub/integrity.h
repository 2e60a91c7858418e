#pragma once

#include <string>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn::hub {

/// Why `file` is not a whole safetensors or JSON file, if `name` ends like one. Empty if nothing is
/// wrong. This catches a proxy's own page, and a cut that no server's header would show.
std::string fault_in(const File& file, const std::string& name);

/// In lower-case hexadecimal.
std::string sha256_of(const File& file, const Progress& progress);

}  // namespace limn::hub
