#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "limn/core/ascii.h"

namespace limn::hub {

inline std::string trimmed(std::string_view text, std::string_view unwanted = " \t\r\n") {
  const size_t first = text.find_first_not_of(unwanted);
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(unwanted) - first + 1));
}

/// The number that `text` starts with.
inline std::optional<uint64_t> parse_count(std::string_view text) {
  uint64_t count = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), count);
  return result.ec == std::errc() ? std::optional(count) : std::nullopt;
}

/// Commits and checksums become file names, so nothing else from a server may pass for one.
inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline constexpr size_t kCommitDigits = 40;
inline constexpr size_t kSha256Digits = 64;

}  // namespace limn::hub
