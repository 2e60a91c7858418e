#include "unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "limn/core/ascii.h"

namespace limn::unicode {
namespace {

/// Returns the character's length in bytes, or a negative number if it is not valid UTF-8.
utf8proc_ssize_t read_character(std::string_view text, utf8proc_int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                          static_cast<utf8proc_ssize_t>(text.size()), &code);
}

bool in_categories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  // Nearly every character is ASCII, and the library's look-up is half the cost of tokenising.
  static const auto of_ascii = [] {
    std::array<utf8proc_category_t, 0x80> all{};
    for (int code = 0; code < 0x80; ++code) all[code] = utf8proc_category(code);
    return all;
  }();
  const utf8proc_category_t category =
      c < 0x80 ? of_ascii[c] : utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return category >= first && category <= last;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

/// `text` must be valid UTF-8, so that utf8proc can fail only for lack of memory.
std::string normalized(std::string_view text, int more_options) {
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE | more_options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  if (length < 0) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(length)};
}

utf8proc_int32_t lower_case_at(std::u32string_view text, size_t at) {
  // Greek has another small sigma for the end of a word.
  const bool final_sigma = text[at] == U'Σ' && at > 0 && is_letter(text[at - 1]) &&
                           (at + 1 == text.size() || !is_letter(text[at + 1]));
  return final_sigma ? U'ς' : utf8proc_tolower(static_cast<utf8proc_int32_t>(text[at]));
}

}  // namespace

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  for (utf8proc_int32_t code = 0; !text.empty();) {
    const utf8proc_ssize_t length = read_character(text, code);
    codes += length < 0 ? U'\uFFFD' : static_cast<char32_t>(code);
    text.remove_prefix(length < 0 ? 1 : length);
  }
  return codes;
}

std::string repaired(std::string_view text) { return encode(code_points(text)); }

size_t find_invalid_byte(std::string_view text) {
  if (is_ascii(text)) return std::string_view::npos;
  utf8proc_int32_t code = 0;
  for (size_t at = 0; at < text.size();) {
    const utf8proc_ssize_t length = read_character(text.substr(at), code);
    if (length < 0) return at;
    at += length;
  }
  return std::string_view::npos;
}

std::u32string decode(std::string_view text) {
  if (is_ascii(text)) return {text.begin(), text.end()};
  return code_points(normalized(encode(code_points(text)), 0));
}

std::string encode(std::u32string_view text) {
  std::string encoded;
  std::array<utf8proc_uint8_t, 4> bytes{};
  for (const char32_t c : text) {
    const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(c), bytes.data());
    encoded.append(reinterpret_cast<const char*>(bytes.data()), length);
  }
  return encoded;
}

std::string lower_case(std::u32string_view text) {
  if (std::ranges::all_of(text, [](char32_t c) { return c < 0x80; }))
    return ascii_lower_case(std::string(text.begin(), text.end()));
  std::u32string lower(text);
  for (size_t at = 0; at < text.size(); ++at) lower[at] = lower_case_at(text, at);
  return encode(lower);
}

std::string folded(std::string_view word) {
  return normalized(word, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

std::vector<std::u32string_view> graphemes(std::u32string_view text) {
  std::vector<std::u32string_view> parts;
  utf8proc_int32_t state = 0;
  for (size_t start = 0, end = 1; end <= text.size(); ++end) {
    if (end < text.size() &&
        !utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(text[end - 1]),
                                          static_cast<utf8proc_int32_t>(text[end]), &state)) {
      continue;
    }
    parts.push_back(text.substr(start, end - start));
    start = end;
  }
  return parts;
}

bool is_letter(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_ME); }

bool is_digit(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }

bool is_upper(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU); }

bool is_punctuation(char32_t c) {
  return in_categories(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_invisible(char32_t c) {
  return c == 0xAD || c == 0x61C || c == 0x200B || c == 0x200E || c == 0x200F ||
         (c >= 0x202A && c <= 0x202E) || (c >= 0x2060 && c <= 0x2069) || c == 0xFEFF;
}

bool is_space(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_CC); }

}  // namespace limn::unicode
