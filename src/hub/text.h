#pragma once

#include <string>
#include <string_view>

#include "limn/core/ascii.h"

namespace limn::hub {

inline std::string trimmed(std::string_view text, std::string_view unwanted = " \t\r\n") {
  const size_t first = text.find_first_not_of(unwanted);
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(unwanted) - first + 1));
}

/// Commits and checksums become file names, so nothing else from a server may pass for one.
inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline constexpr size_t kCommitDigits = 40;
inline constexpr size_t kSha256Digits = 64;

}  // namespace limn::hub
