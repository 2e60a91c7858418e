// How translations are cut up for scoring. The rules are sacreBLEU's (Post, 2018), which normalise
// no Unicode.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace limn {

enum class BleuTokenizer : uint8_t {
  k13a,   ///< Sets punctuation apart, as WMT's mteval-v13a does.
  kNone,  ///< Splits at white space alone.
  kZh,    ///< Also sets each Chinese character apart.
};

/// In the order of the enumeration.
const std::vector<std::string>& bleu_tokenizer_names();

std::vector<std::u32string> bleu_words(std::string_view line, BleuTokenizer tokenizer,
                                       bool lowercase = false);

}  // namespace limn
