// Where Stanford's PTBTokenizer 3.4.1 ends a token, as worked out from its output. Every pattern is
// tried and the one that reads furthest wins; of two that read as far, the one listed first.
#include "ptb_patterns.h"

#include <array>

#include "ptb_abbreviations.h"
#include "scanner.h"
#include "unicode.h"

namespace limn::ptb {
namespace {

using unicode::is_digit;
using unicode::is_letter;
using unicode::is_space;

bool is_alnum(char32_t c) { return is_letter(c) || is_digit(c); }
bool is_capital(char32_t c) { return c >= U'A' && c <= U'Z'; }
bool is_ascii_letter(char32_t c) { return is_capital(c) || (c >= U'a' && c <= U'z'); }
bool is_ascii_alnum(char32_t c) { return is_ascii_letter(c) || (c >= U'0' && c <= U'9'); }
bool is_vowel(char32_t c) {
  return std::u32string_view(U"aeiouAEIOU").find(c) != std::u32string_view::npos;
}

// Words.

/// dog, mp3, and site.com or dog.The, where a space is missing.
bool word(Scanner& in) {
  const auto part = [&] { return in.take(is_letter) && in.take_run(is_alnum, 0); };
  if (!part()) return false;
  in.take_repeated([&] { return in.take_one_of(U".!?") && part(); });
  return true;
}

/// 3rd, t-shirt, file_name, o'clock.
bool compound(Scanner& in) {
  const auto part = [&] {
    return in.take_all([&] {
      return in.take_any({"d'", "l'", "o'"}) && in.take_run(is_alnum, 2);
    }) || in.take_run(is_alnum);
  };
  if (!part()) return false;
  in.take_repeated([&] { return in.take_one_of(U"-_\u2010\u2011") && part(); });
  return true;
}

/// U.S., a.m.
bool acronym(Scanner& in) {
  const auto initial = [&] { return in.take(is_ascii_letter) && in.take_text("."); };
  return initial() && in.take_repeated(initial);
}

/// 3.5-inch, U.S.-made, non-U.S.
bool dotted_compound(Scanner& in) {
  return in.take(is_ascii_alnum) &&
         in.take_run([](char32_t c) { return is_ascii_alnum(c) || c == U'.' || c == U','; }, 0) &&
         in.take_repeated([&] {
           return in.take_text("-") &&
                  (in.take_all([&] { return acronym(in); }) || in.take_run(is_ascii_alnum));
         });
}

/// and/or, t-shirt/jeans, 24/7: three parts at most.
bool alternatives(Scanner& in) {
  const auto part = [&] {
    if (!in.take_run(is_ascii_alnum)) return false;
    in.take_repeated([&] { return in.take_text("-") && in.take_run(is_ascii_letter); }, 2);
    return true;
  };
  return part() && in.take_repeated([&] { return in.take_text("/") && part(); }, 2);
}

/// AT&T, US$, C++.
bool name_with_symbols(Scanner& in) {
  const auto joined = [&] { return in.take_one_of(U"&+") && in.take_run(is_capital); };
  return in.take_any({"c++", "c#", "f#"}) ||
         (in.take_run(is_capital) && (in.take_text("$") || in.take_repeated(joined)));
}

// Contractions.

bool clitic(Scanner& in) { return in.take_any({"'s", "'m", "'d", "'re", "'ve", "'ll"}); }

bool word_before_clitic(Scanner& in) { return word(in) && in.end_token() && clitic(in); }

bool lone_clitic(Scanner& in) { return clitic(in) && !is_ascii_letter(in.peek()); }

/// The "is" of isn't and the "ca" of can't.
bool verb_before_negation(Scanner& in) {
  while (in.take(is_ascii_letter)) {
    if (Scanner(in).take_text("n't")) {
      return !Scanner(in.taken().substr(in.position() - 1)).take_text("n") && in.end_token() &&
             in.take_text("n't");
    }
  }
  return false;
}

/// The first half of two words that are written as one.
bool fused_words(Scanner& in) {
  constexpr std::array<std::array<std::string_view, 2>, 8> kPairs{{{"can", "not"},
                                                                   {"gon", "na"},
                                                                   {"wan", "na"},
                                                                   {"got", "ta"},
                                                                   {"lem", "me"},
                                                                   {"gim", "me"},
                                                                   {"'t", "is"},
                                                                   {"'t", "was"}}};
  return std::ranges::any_of(kPairs, [&](const auto& pair) {
    return in.take_all(
        [&] { return in.take_text(pair[0]) && in.end_token() && in.take_text(pair[1]); });
  });
}

/// Set forms that keep their apostrophe.
bool elision(Scanner& in) {
  return in.take_any({"n't", "'n'", "'em", "'till", "'til", "'cause", "c'mon", "dunkin'", "e'er",
                      "ev'ry", "li'l", "nat'l", "nor'easter", "ol'", "s'mores", "somethin'", "d'",
                      "j'", "l'"}) ||
         in.take_all([&] { return in.take_text("'n") && is_space(in.peek()); }) ||
         in.take_all([&] { return in.take_text("y'") && is_letter(in.peek()); });
}

/// '90s, '05.
bool short_year(Scanner& in) {
  return in.take_text("'") && in.take_run(is_digit, 2, 2) &&
         (is_space(in.peek()) || (in.taken().ends_with(U'0') && in.take_text("s")));
}

/// M'Baku, n'est.
bool prefixed_name(Scanner& in) {
  return in.take_one_of(U"ABCDEFGHJKLMNOPQRSTUVWXZn") && in.take_text("'") &&
         in.take_run(is_letter, 2);
}

/// ma'am, Hawai'i.
bool apostrophe_after_vowel(Scanner& in) {
  if (!in.take_run(is_letter, 2)) return false;
  const char32_t last = in.taken().back();
  return (is_vowel(last) || last == U'y' || last == U'Y') && in.take_text("'") &&
         (is_vowel(in.peek()) || is_capital(in.peek())) && in.take_run(is_letter);
}

// Full stops that stay on a word.

bool abbreviation(Scanner& in) {
  if (!word(in) || in.peek() != U'.') return false;
  const bool number_follows = is_digit(in.peek(is_space(in.peek(1)) ? 2 : 1));
  return (is_abbreviation(in.taken()) ||
          (number_follows && is_abbreviation_before_number(in.taken()))) &&
         in.take_text(".");
}

/// The "F." of John F. Kennedy. The official scorer looks past a caption's end into the next, which
/// usually starts a sentence, so the end counts as one here.
bool initial(Scanner& in) {
  if (!in.take(is_ascii_letter) || !in.take_text(".")) return false;
  if (!is_space(in.peek())) return true;
  Scanner ahead = in;
  ahead.take_run(is_space);
  const size_t start = ahead.position();
  return ahead.take_run([](char32_t c) { return !is_space(c); }) &&
         !starts_sentence(ahead.taken().substr(start));
}

/// A full stop before a comma cannot be a sentence's end.
template <bool (*Pattern)(Scanner&)>
bool before_stop_and_comma(Scanner& in) {
  return Pattern(in) && in.take_text(".") && in.end_token() && in.take_one_of(U",;:");
}

// Numbers.

/// 7, -3.5, 1,000, 10:30.
bool number(Scanner& in) {
  in.take_one_of(U"+-");
  const bool whole = in.take_run(is_digit);
  return in.take_repeated([&] { return in.take_one_of(U".,:") && in.take_run(is_digit); }) || whole;
}

/// 1-1/2, 12/25-2010.
bool fraction_or_date(Scanner& in) {
  const auto part = [&] { return in.take_one_of(U"-/") && in.take_run(is_digit, 1, 4); };
  return in.take_run(is_digit, 1, 4) && part() && part();
}

/// 2 1/2.
bool mixed_number(Scanner& in) {
  const auto digits = [&] { return in.take_run(is_digit, 1, 4); };
  return digits() && in.take_text(" ") && digits() && in.take_text("/") && digits();
}

// The rest.

/// #tag, @name.
bool handle(Scanner& in) {
  const auto is_name = [](char32_t c) { return is_ascii_alnum(c) || c == U'_'; };
  if (in.take_text("#")) return in.take_run(is_letter);
  return in.take_text("@") && !is_digit(in.peek()) && in.take_run(is_name);
}

/// Web and mail addresses.
bool address(Scanner& in) {
  const auto is_inner = [](char32_t c) {
    return !is_space(c) &&
           std::u32string_view(U"\"<>|(){}.,!?@").find(c) == std::u32string_view::npos;
  };
  const auto parts = [&] {
    return in.take_repeated([&] {
      in.take_one_of(U".,!?");
      return in.take_run(is_inner);
    });
  };
  return (in.take_any({"http://", "https://"}) ||
          (in.take(is_ascii_alnum) && (in.peek() == U'@' || parts()) && in.take_text("@"))) &&
         parts();
}

/// <unk>, </s>: other captioners leave these in their output.
bool tag(Scanner& in) {
  if (!in.take_text("<")) return false;
  in.take_text("/");
  return in.take(is_ascii_letter) &&
         in.take_run([](char32_t c) { return is_ascii_alnum(c) || c == U'_' || c == U'-'; }, 0) &&
         in.take_any({">", "/>"});
}

/// Tokens of text that was tokenised before, and HTML's names for characters.
bool escape(Scanner& in) {
  return in.take_any({"-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-", "&amp;", "&apos;",
                      "&gt;", "&lt;", "&nbsp;", "&quot;"});
}

/// :) and ;-(
bool smiley(Scanner& in) {
  if (!in.take_one_of(U":;=")) return false;
  in.take_text("-");
  return in.take_one_of(U"()[]DPdpO") && !is_ascii_letter(in.peek());
}

/// ?!, ..., **, ''.
bool punctuation_run(Scanner& in) {
  const char32_t first = in.peek();
  if (first == U'.') return in.take_run([](char32_t c) { return c == U'.'; }, 3);
  if (first == U'?' || first == U'!')
    return in.take_repeated([&] { return in.take_one_of(U"?!"); });
  return in.take_any({"''", "<<", ">>"}) || (in.take_one_of(U"-*#@_") && in.take_repeated([&] {
           return in.take_one_of({&first, 1});
         }));
}

constexpr std::array kPatterns{fused_words,
                               word_before_clitic,
                               verb_before_negation,
                               word,
                               compound,
                               dotted_compound,
                               alternatives,
                               name_with_symbols,
                               lone_clitic,
                               elision,
                               short_year,
                               prefixed_name,
                               apostrophe_after_vowel,
                               acronym,
                               abbreviation,
                               initial,
                               before_stop_and_comma<word>,
                               before_stop_and_comma<compound>,
                               number,
                               fraction_or_date,
                               mixed_number,
                               handle,
                               address,
                               tag,
                               escape,
                               smiley,
                               punctuation_run};

}  // namespace

size_t token_length(std::u32string_view text) {
  // This is a fast path. Most tokens are plain letters before a space, and only one pattern can end
  // such a token earlier.
  if (Scanner plain(text); plain.take_run(is_ascii_letter) && plain.peek() == U' ') {
    Scanner in(text);
    return fused_words(in) && in.position() == plain.position() ? in.token_length()
                                                                : plain.position();
  }
  size_t length = 1;
  size_t furthest = 0;
  for (const auto pattern : kPatterns) {
    Scanner in(text);
    if (pattern(in) && in.position() > furthest) {
      furthest = in.position();
      length = in.token_length();
    }
  }
  return length;
}

}  // namespace limn::ptb
