#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "limn/text/alphabet.h"

namespace limn {

/// A back-off language model of an alphabet's symbols.
class SymbolNgram {
 public:
  static constexpr int kUsualOrder = 6;

  /// Smooths by interpolated Kneser-Ney.
  SymbolNgram(const Alphabet& alphabet, std::span<const Symbols> transcripts, int order);
  /// Reads the ARPA format. An Error's message gives only the reason, so the caller names the file.
  SymbolNgram(const Alphabet& alphabet, std::string_view arpa);
  static bool is_arpa(std::string_view text);

  /// The natural logarithm of the probability that `next` follows the start of a line. A `next` of
  /// 0 is its end.
  double log_prob(std::span<const int32_t> start, int32_t next) const;
  int order() const { return order_; }

 private:
  struct Entry {
    float log_prob = 0;
    float back_off = 0;
  };

  double log_prob(std::u32string_view ngram) const;

  char32_t begin_;  ///< The id before a line's first symbol.
  int order_ = 0;
  double unknown_ = 0;  ///< The log-probability of a symbol that has no entry.
  std::unordered_map<std::u32string, Entry> entries_;
};

}  // namespace limn
