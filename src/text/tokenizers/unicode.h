// The few Unicode operations that the tokenisers need.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace limn::unicode {

/// The offset of the first byte that is not part of a UTF-8 character, or npos.
size_t find_invalid_byte(std::string_view text);
/// Replaces each such byte with U+FFFD.
std::string repaired(std::string_view text);
/// Decodes UTF-8 as it stands. An invalid byte becomes U+FFFD.
std::u32string code_points(std::string_view text);
/// Decodes UTF-8 and normalises it to NFC, so that both spellings of "café" are one word. An
/// invalid byte becomes U+FFFD.
std::u32string decode(std::string_view text);
/// Both functions return UTF-8.
std::string encode(std::u32string_view text);
std::string lower_case(std::u32string_view text);
/// Returns case-folded NFKC, which is equal for "Straße" and "STRASSE", and for "dog" and "ｄｏｇ".
std::string folded(std::string_view word);
/// Splits text into grapheme clusters: each letter with the marks that attach to it.
std::vector<std::u32string_view> graphemes(std::u32string_view text);

/// Accents and vowel signs that attach to a letter count as letters.
bool is_letter(char32_t c);
bool is_digit(char32_t c);
bool is_upper(char32_t c);
bool is_punctuation(char32_t c);
/// Matches the invisible hints for line breaks and text direction. Joiners do not match, because
/// they are part of a word's spelling.
bool is_invisible(char32_t c);
/// Control characters count as spaces.
bool is_space(char32_t c);

}  // namespace limn::unicode
