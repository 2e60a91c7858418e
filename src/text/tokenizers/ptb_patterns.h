#pragma once

#include <string_view>

namespace limn::ptb {

/// The length of the token at the start of `text`, which is not empty and starts with no space.
size_t token_length(std::u32string_view text);

}  // namespace limn::ptb
