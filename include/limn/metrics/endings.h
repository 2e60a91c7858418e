#pragma once

#include <string_view>

namespace limn {

/// Whether its last word is an English one that needs another after it: "a dog on a".
bool ends_dangling(std::string_view caption);

}  // namespace limn
