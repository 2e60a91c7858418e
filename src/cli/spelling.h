#pragma once

#include <string>
#include <string_view>

namespace limn::cli {

/// The libraries' messages name a setting as ``beam_size``, since each front end has its own way to
/// write one. This turns each of those into a flag: --beam_size.
std::string spell_flags(std::string_view message);

}  // namespace limn::cli
