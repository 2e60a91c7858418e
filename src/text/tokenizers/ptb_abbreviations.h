// The words that decide whether Stanford's tokeniser leaves a full stop on the word before it.
#pragma once

#include <string_view>

namespace limn::ptb {

/// Matches words such as "Mr", "st" and "Calif". `word` comes without its full stop.
bool is_abbreviation(std::u32string_view word);
/// Matches words such as the "No" in "No. 5".
bool is_abbreviation_before_number(std::u32string_view word);
/// After an initial and a full stop, such a word shows that a sentence has ended.
bool starts_sentence(std::u32string_view word);

}  // namespace limn::ptb
