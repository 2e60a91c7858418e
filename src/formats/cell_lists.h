#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace limn {

/// The texts of a list as JSON, Python or NumPy prints it, or else the cell itself.
std::vector<std::string> texts_in_cell(std::string_view cell);

}  // namespace limn
