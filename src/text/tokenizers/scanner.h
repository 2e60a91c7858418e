#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace limn {

/// A position in a text, for writing token patterns as expressions. Every `take` moves past what it
/// names and returns true, or stays put and returns false.
class Scanner {
 public:
  using Class = bool (*)(char32_t);

  explicit Scanner(std::u32string_view text) : text_(text) {}

  size_t position() const { return position_; }
  std::u32string_view taken() const { return text_.substr(0, position_); }
  /// Returns a space for any position past the end.
  char32_t peek(size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : U' ';
  }

  bool take(Class matches) { return advance_if(matches(peek())); }
  bool take_one_of(std::u32string_view characters) {
    return advance_if(characters.find(peek()) != std::u32string_view::npos);
  }

  /// Takes up to `most` matching characters, and fails if there are fewer than `fewest`.
  bool take_run(Class matches, size_t fewest = 1, size_t most = std::u32string_view::npos) {
    return take_all([&] {
      size_t count = 0;
      while (count < most && take(matches)) ++count;
      return count >= fewest;
    });
  }

  /// `ascii` is in lower case and matches either case. Its apostrophe matches a curly one too.
  bool take_text(std::string_view ascii) {
    return take_all([&] {
      return std::ranges::all_of(
          ascii, [&](char c) { return advance_if(fold(peek()) == static_cast<char32_t>(c)); });
    });
  }
  /// Takes the first of `texts` that matches.
  bool take_any(std::initializer_list<std::string_view> texts) {
    return std::ranges::any_of(texts, [&](std::string_view text) { return take_text(text); });
  }

  /// Runs `steps`, and restores the position if they fail.
  template <typename Steps>
  bool take_all(Steps steps) {
    const size_t start = position_;
    if (steps()) return true;
    position_ = start;
    return false;
  }

  /// Runs `steps` as often as they succeed, up to `most` times; true if they did at least once.
  template <typename Steps>
  bool take_repeated(Steps steps, size_t most = std::u32string_view::npos) {
    size_t count = 0;
    while (count < most && take_all(steps)) ++count;
    return count > 0;
  }

  /// Ends the token here. Whatever is taken afterwards is lookahead: it must match, but is not part
  /// of the token.
  bool end_token() {
    token_end_ = position_;
    return true;
  }
  size_t token_length() const { return std::min(token_end_, position_); }

 private:
  static char32_t fold(char32_t c) {
    if (c == U'’') return U'\'';
    return c >= U'A' && c <= U'Z' ? c - U'A' + U'a' : c;
  }

  bool advance_if(bool matches) {
    if (!matches || position_ == text_.size()) return false;
    ++position_;
    return true;
  }

  std::u32string_view text_;
  size_t position_ = 0;
  size_t token_end_ = std::u32string_view::npos;
};

}  // namespace limn
