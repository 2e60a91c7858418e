#include "limn/text/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>

#include <stdexcept>
#include "limn/core/error.h"
#include "limn/text/ptb_tokenizer.h"
#include "unicode.h"

namespace limn {
namespace {

using Words = std::vector<std::string>;

bool is_deleted(char32_t c) {
  if (c >= 'a' && c <= 'z') return false;
  // ASCII's punctuation has characters that Unicode calls symbols.
  return unicode::is_punctuation(c) || unicode::is_invisible(c) ||
         std::u32string_view(U"$+<=>^`|~").find(c) != std::u32string_view::npos;
}

Words split(std::string_view caption, TokenizerKind tokenizer) {
  const bool untouched = tokenizer == TokenizerKind::kPretokenized;
  Words words;
  words.reserve(1 + std::ranges::count(caption, ' '));
  std::u32string word;
  for (const char32_t c : unicode::decode(caption) + U' ') {
    if (!unicode::is_space(c)) {
      if (untouched || !is_deleted(c)) word += c;
      continue;
    }
    if (word.empty()) continue;
    if (tokenizer == TokenizerKind::kChar) {
      if (!words.empty()) words.emplace_back(" ");
      for (const auto part : unicode::graphemes(word)) words.push_back(unicode::lower_case(part));
    } else {
      words.push_back(untouched ? unicode::encode(word) : unicode::lower_case(word));
    }
    word.clear();
  }
  return words;
}

}  // namespace

const std::vector<std::string>& tokenizer_names() {
  static const std::vector<std::string> names{"word", "char", "pretokenized"};
  return names;
}

std::string to_string(TokenizerKind tokenizer) {
  return tokenizer_names().at(static_cast<size_t>(tokenizer));
}

std::optional<TokenizerKind> parse_tokenizer(std::string_view name) {
  const auto found = std::ranges::find(tokenizer_names(), name);
  if (found == tokenizer_names().end()) return std::nullopt;
  return static_cast<TokenizerKind>(found - tokenizer_names().begin());
}

Words training_words(std::string_view caption, TokenizerKind tokenizer) {
  if (const size_t at = unicode::find_invalid_byte(caption); at != std::string_view::npos) {
    throw Error(
        fmt::format("byte {} of the caption (0x{:02X}) is not UTF-8; save the file as UTF-8",
                    at + 1, static_cast<unsigned char>(caption[at])));
  }
  return split(caption, tokenizer);
}

Words scoring_words(std::string_view caption, TokenizerKind tokenizer) {
  if (tokenizer == TokenizerKind::kWord) return ptb_words(caption);
  Words words = split(caption, tokenizer);
  std::erase(words, " ");
  return words;
}

bool is_utf8(std::string_view text) {
  return unicode::find_invalid_byte(text) == std::string_view::npos;
}

std::string folded_text(std::string_view text) {
  return is_utf8(text) ? unicode::folded(text) : std::string(text);
}

bool is_unspaced(std::string_view text) {
  // The ranges are Thai, Lao and Tibetan; Burmese; Khmer; and kana and Chinese characters.
  const auto is_of_those = [](char32_t c) {
    return (c >= 0xE00 && c <= 0x109F) || (c >= 0x1780 && c <= 0x17FF) ||
           (c >= 0x3040 && c <= 0x30FF) || (c >= 0x3400 && c <= 0x9FFF);
  };
  const std::u32string codes = unicode::decode(text);
  const int64_t count = std::ranges::count_if(codes, is_of_those);
  return 2 * count > std::ssize(codes) && 8 * std::ranges::count(codes, U' ') < count;
}

std::string_view whole_sentences(std::string_view text) {
  size_t end = 0;
  for (const std::string_view mark : {". ", "! ", "? ", ".\n", "!\n", "?\n", "。", "！", "？"}) {
    if (const size_t at = text.rfind(mark); at != std::string_view::npos)
      end = std::max(end, at + (mark.size() == 2 ? 1 : mark.size()));
  }
  return text.ends_with('.') ? text : text.substr(0, end);
}

std::vector<int32_t> Tokenizer::encode(std::string_view /*caption*/) const {
  throw std::logic_error("this tokenizer reads labels, and not text");
}

}  // namespace limn
