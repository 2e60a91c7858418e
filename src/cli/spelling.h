#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace limn::cli {

/// The libraries' messages name a setting as ``beam_size``, since each front end has its own way to
/// write one. This turns each of those into a flag: --beam_size.
std::string spell_flags(std::string_view message);

/// "did you mean --beam_size?" with the names that are nearest to what was typed, each after
/// `prefix`. It is empty if none is near.
std::string did_you_mean(const std::string& typed, const std::vector<std::string>& names,
                         std::string_view prefix = "");

}  // namespace limn::cli
