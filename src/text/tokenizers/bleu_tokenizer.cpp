#include "limn/text/bleu_tokenizer.h"

#include <algorithm>
#include <array>

#include "unicode.h"

namespace limn {
namespace {

using CodeRange = std::pair<char32_t, char32_t>;

bool is_within(char32_t c, std::initializer_list<CodeRange> ranges) {
  return std::ranges::any_of(ranges, [c](CodeRange r) { return c >= r.first && c <= r.second; });
}

bool is_python_space(char32_t c) {
  return is_within(c, {{0x9, 0xD}, {0x1C, 0x20}, {0x2000, 0x200A}, {0x2028, 0x2029}}) ||
         std::u32string_view(U"\x85\xA0\u1680\u202F\u205F\u3000").find(c) != std::u32string::npos;
}

/// The first range has general punctuation and symbols. sacreBLEU takes it by a slip, for a range
/// beyond U+20000, and published scores depend on that.
bool counts_as_chinese(char32_t c) {
  return is_within(c, {{0x2001, 0x2A6D},
                       {0x2E80, 0x2FDF},
                       {0x2FF0, 0x303F},
                       {0x3100, 0x312F},
                       {0x31A0, 0x31EF},
                       {0x3200, 0x4DB5},
                       {0x4E00, 0x9FBB},
                       {0xF900, 0xFA2D},
                       {0xFA30, 0xFA6A},
                       {0xFA70, 0xFAD9},
                       {0xFE10, 0xFE1F},
                       {0xFE30, 0xFE4F},
                       {0xFF00, 0xFFEF}});
}

/// ASCII's punctuation, except what may stand inside a word or a number.
bool stands_alone(char32_t c) {
  return is_within(c, {{'!', '&'}, {'(', '+'}, {'/', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}});
}

std::u32string set_apart(std::u32string_view text, bool (*test)(char32_t)) {
  std::u32string spaced;
  for (const char32_t c : text) spaced += test(c) ? std::u32string{' ', c, ' '} : std::u32string{c};
  return spaced;
}

/// Sets one of two neighbours apart wherever they `match`. As in a regular expression's
/// substitution, matches do not overlap.
std::u32string split_pairs(std::u32string_view text, bool (*match)(char32_t, char32_t),
                           bool is_first_apart) {
  std::u32string spaced;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i + 1 == text.size() || !match(text[i], text[i + 1])) {
      spaced += text[i];
      continue;
    }
    spaced += is_first_apart ? std::u32string{' ', text[i], ' ', text[i + 1]}
                             : std::u32string{text[i], ' ', text[i + 1], ' '};
    ++i;
  }
  return spaced;
}

bool is_numeral(char32_t c) { return c >= '0' && c <= '9'; }
bool is_separator(char32_t c) { return c == '.' || c == ','; }

std::u32string split_punctuation(std::u32string text) {
  text = set_apart(text, stands_alone);
  text = split_pairs(
      text, [](char32_t a, char32_t b) { return !is_numeral(a) && is_separator(b); }, false);
  text = split_pairs(
      text, [](char32_t a, char32_t b) { return is_separator(a) && !is_numeral(b); }, true);
  return split_pairs(
      text, [](char32_t a, char32_t b) { return is_numeral(a) && b == '-'; }, false);
}

std::u32string without_markup(std::u32string text) {
  using Change = std::pair<std::u32string_view, std::u32string_view>;
  constexpr std::array<Change, 5> kChanges{{{U"<skipped>", U""},
                                            {U"&quot;", U"\""},
                                            {U"&amp;", U"&"},
                                            {U"&lt;", U"<"},
                                            {U"&gt;", U">"}}};
  for (const auto& [from, to] : kChanges) {
    for (size_t at = 0; (at = text.find(from, at)) != std::u32string::npos; at += to.size())
      text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace

const std::vector<std::string>& bleu_tokenizer_names() {
  static const std::vector<std::string> names{"13a", "none", "zh"};
  return names;
}

std::vector<std::u32string> bleu_words(std::string_view line, BleuTokenizer tokenizer,
                                       bool lowercase) {
  std::u32string text = unicode::code_points(line);
  if (lowercase) {
    // Python's lower case keeps the dot of a Turkish İ.
    for (size_t at = 0; (at = text.find(U'İ', at)) != std::u32string::npos;)
      text.replace(at, 1, U"i\u0307");
    text = unicode::code_points(unicode::lower_case(text));
  }
  while (!text.empty() && is_python_space(text.back())) text.pop_back();
  if (tokenizer == BleuTokenizer::k13a) {
    text = split_punctuation(U' ' + without_markup(text) + U' ');
  } else if (tokenizer == BleuTokenizer::kZh) {
    text.erase(text.begin(), std::ranges::find_if_not(text, is_python_space));
    text = split_punctuation(set_apart(text, counts_as_chinese));
  }
  std::vector<std::u32string> words(1);
  for (const char32_t c : text + U' ') {
    if (!is_python_space(c)) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  words.pop_back();
  return words;
}

}  // namespace limn
