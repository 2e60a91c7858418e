#pragma once

#include <string_view>

namespace limn {

/// Whether the caption ends in an English word that needs another after it, as "a dog on a" does.
bool ends_dangling(std::string_view caption);

}  // namespace limn
