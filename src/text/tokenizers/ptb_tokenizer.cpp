#include "limn/text/ptb_tokenizer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ptb_patterns.h"
#include "unicode.h"

namespace limn {
namespace {

/// Tokens are limited in length because some patterns read to the next space before they fail,
/// which would take quadratic time on a long run without one.
constexpr size_t kLongestToken = 400;

/// Stanford's tokeniser drops what it does not know, emoji among them, and breaks words there.
bool is_gap(char32_t c) {
  const bool invisible = (c >= U'\u200B' && c <= U'\u200F') || c == U'\uFE0F' || c == U'\uFEFF';
  return unicode::is_space(c) || invisible || c >= U'\uFFFC';
}

/// The scorer means to drop brackets too, but looks for "-LRB-" in lower-cased text.
bool is_dropped(const std::string& token) {
  static const std::unordered_set<std::string_view> kDropped{
      ".", ",", ":", ";", "?", "!", "-",      "--",     "---",   "----", "‐",
      "‑", "–", "—", "―", "…", "'", "''",     "`",      "\"",    "‘",    "’",
      "“", "”", "«", "»", "‹", "›", "&apos;", "&nbsp;", "&quot;"};
  return token.starts_with("...") || kDropped.contains(token);
}

std::string respell(const std::string& token) {
  static const std::unordered_map<std::string_view, std::string_view> kSpellings{
      {"(", "-lrb-"}, {")", "-rrb-"}, {"[", "-lsb-"}, {"]", "-rsb-"}, {"{", "-lcb-"},
      {"}", "-rcb-"}, {"’s", "'s"},   {"’m", "'m"},   {"’d", "'d"},   {"’re", "'re"},
      {"’ve", "'ve"}, {"’ll", "'ll"}, {"n’t", "n't"}, {"£", "#"},     {"€", "$"},
      {"¢", "cents"}, {"¼", "1/4"},   {"½", "1/2"},   {"¾", "3/4"},   {"⅓", "1/3"},
      {"⅔", "2/3"},   {"&amp;", "&"}, {"&lt;", "<"},  {"&gt;", ">"}};
  if (const auto entry = kSpellings.find(token); entry != kSpellings.end()) {
    return std::string(entry->second);
  }
  const bool is_smiley = token.ends_with('(') || token.ends_with(')');
  return is_smiley ? token.substr(0, token.size() - 1) + respell({token.back()}) : token;
}

/// Java keeps the dot of the Turkish İ as a mark of its own, so "İki" does not match "iki".
std::string java_lower_case(std::u32string token) {
  for (size_t at = 0; (at = token.find(U'İ', at)) != std::u32string::npos;)
    token.replace(at, 1, U"i\u0307");
  return unicode::lower_case(token);
}

}  // namespace

std::vector<std::string> ptb_words(std::string_view caption) {
  std::u32string text = unicode::decode(caption);
  std::erase(text, U'\u00AD');  // The soft hyphen.
  std::ranges::replace_if(text, is_gap, U' ');

  std::vector<std::string> words;
  for (size_t at = 0; (at = text.find_first_not_of(U' ', at)) != std::u32string::npos;) {
    const std::u32string_view rest = std::u32string_view(text).substr(at, kLongestToken);
    const size_t length = ptb::token_length(rest);
    std::string token = java_lower_case(std::u32string(rest.substr(0, length)));
    if (const size_t gap = token.find(' '); gap != std::string::npos)
      token.replace(gap, 1, kNoBreakSpace);
    if (!is_dropped(token)) words.push_back(respell(token));
    at += length;
  }
  return words;
}

}  // namespace limn
