// ASCII helpers for names and keywords. Captions go through text/, which knows Unicode.
#pragma once

#include <string>
#include <string_view>

namespace limn {

inline std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

/// A tab becomes \t, a newline \n, and ESC \x1b, so that a name cannot break a line of output or
/// command a terminal. The characters in `kept` stay.
inline std::string escape_controls(std::string_view text, std::string_view kept = "") {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    auto c = static_cast<unsigned char>(text[at]);
    // UTF-8 writes U+0080 to U+009F, which are controls too, in two bytes.
    const bool is_high = c == 0xC2 && at + 1 < text.size() && (text[at + 1] & 0xE0) == 0x80;
    if (is_high) c = text[++at];
    if ((c >= ' ' && c != 0x7F && !is_high) || kept.find(text[at]) != std::string_view::npos) {
      escaped += text[at];
    } else {
      escaped += c == '\t'   ? "\\t"
                 : c == '\n' ? "\\n"
                 : c == '\r' ? "\\r"
                             : std::string{'\\', 'x', kDigits[c >> 4], kDigits[c & 15]};
    }
  }
  return escaped;
}

}  // namespace limn
