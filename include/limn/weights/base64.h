// Bytes as text, for JSON and for pages.
#pragma once

#include <string>
#include <string_view>

namespace limn {

std::string to_base64(std::string_view bytes);
/// Returns nothing for text that is not Base64.
std::string from_base64(std::string_view text);

}  // namespace limn
