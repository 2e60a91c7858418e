// For names and keywords. Captions go through text/, which knows Unicode.
#pragma once

#include <string>
#include <string_view>

namespace limn {

inline std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace limn
