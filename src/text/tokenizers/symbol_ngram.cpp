#include "limn/text/symbol_ngram.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>
#include <sstream>

#include "limn/core/error.h"
#include "unicode.h"

namespace limn {
namespace {

using NgramCounts = std::unordered_map<std::u32string, int64_t>;

/// The longest n-grams, and those that begin a line, count their occurrences. The others count the
/// different symbols that come before them.
std::vector<NgramCounts> kneser_ney_counts(std::span<const std::u32string> lines, size_t order) {
  std::vector<NgramCounts> counts(order + 1);
  for (const std::u32string& line : lines) {
    for (size_t end = 2; end <= line.size(); ++end) {
      const size_t length = std::min(end, order);
      ++counts[length][line.substr(end - length, length)];
    }
  }
  for (size_t length = order; length > 1; --length) {
    for (const auto& entry : counts[length]) ++counts[length - 1][entry.first.substr(1)];
  }
  return counts;
}

/// Ney's estimate, from the n-grams that are counted once and twice.
double discount_for(const NgramCounts& counts) {
  double once = 1;
  double twice = 1;
  for (const auto& entry : counts) {
    once += entry.second == 1 ? 1 : 0;
    twice += entry.second == 2 ? 1 : 0;
  }
  return once / (once + 2 * twice);
}

float natural_log(const std::string& decimal_log, int64_t line) {
  double value = 0;
  const char* end = decimal_log.data() + decimal_log.size();
  if (std::from_chars(decimal_log.data(), end, value).ptr != end || std::isnan(value))
    throw Error(fmt::format("line {} has '{:.40}' where a number belongs", line, decimal_log));
  return static_cast<float>(std::clamp(value, -99.0, 99.0) * std::numbers::ln10);
}

}  // namespace

SymbolNgram::SymbolNgram(const Alphabet& alphabet, std::span<const Symbols> transcripts, int order)
    : begin_(alphabet.size()), order_(order), unknown_(-std::log(alphabet.size())) {
  std::vector<std::u32string> lines;
  for (const Symbols& transcript : transcripts) {
    const std::vector<int32_t> ids = alphabet.ids_of(transcript);
    lines.push_back(begin_ + std::u32string(ids.begin(), ids.end()) + U'\0');
  }
  for (const NgramCounts& counts : kneser_ney_counts(lines, order)) {
    const double discount = discount_for(counts);
    std::unordered_map<std::u32string, std::pair<double, double>> totals_and_kinds;
    for (const auto& [ngram, count] : counts) {
      auto& [total, kinds] = totals_and_kinds[ngram.substr(0, ngram.size() - 1)];
      total += static_cast<double>(count);
      ++kinds;
    }
    for (const auto& [ngram, count] : counts) {
      const auto [total, kinds] = totals_and_kinds.at(ngram.substr(0, ngram.size() - 1));
      const double shorter = std::exp(log_prob(std::u32string_view(ngram).substr(1)));
      entries_[ngram].log_prob = static_cast<float>(
          std::log((static_cast<double>(count) - discount + discount * kinds * shorter) / total));
    }
    for (const auto& [history, sums] : totals_and_kinds)
      entries_[history].back_off =
          static_cast<float>(std::log(discount * sums.second / sums.first));
  }
}

SymbolNgram::SymbolNgram(const Alphabet& alphabet, std::string_view arpa)
    : begin_(alphabet.size()), unknown_(std::log(1e-6)) {
  const auto id_of = [&](const std::string& name) -> std::optional<int32_t> {
    if (name == "<s>" || name == "</s>") return name == "<s>" ? alphabet.size() : 0;
    // Other recipes and published models write the gap in these ways.
    const bool is_gap =
        is_gap_name(name) ||
        (!alphabet.find(name) && (name == "@" || name == "|" || name == "▁" || name == "⎵"));
    return alphabet.find(is_gap ? kGap : name);
  };
  std::istringstream lines{std::string(arpa)};
  int64_t number = 0;
  int64_t long_names = 0;
  int64_t known = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    if (fields.empty()) continue;
    if (fields[0] == "\\end\\") {
      if (known == 0 || long_names > known)
        throw Error("it is not a model of this alphabet's characters; one of words will not do");
      if (const auto gap = alphabet.find(kGap); gap && !entries_.contains(std::u32string(1, *gap)))
        throw Error("it has no symbol for the gap between words, such as <space>");
      return;
    }
    if (fields[0] == fmt::format("\\{}-grams:", order_ + 1)) {
      ++order_;
      continue;
    }
    if (order_ == 0) continue;
    if (std::ssize(fields) != order_ + 1 && std::ssize(fields) != order_ + 2)
      throw Error(fmt::format("line {} is not a {}-gram", number, order_));
    const Entry entry{natural_log(fields[0], number),
                      std::ssize(fields) == order_ + 2 ? natural_log(fields.back(), number) : 0};
    if (order_ == 1 && fields[1] == "<unk>") unknown_ = entry.log_prob;
    std::u32string ngram;
    for (const std::string& name : std::span(fields).subspan(1, order_)) {
      if (const std::optional<int32_t> id = id_of(name)) ngram += static_cast<char32_t>(*id);
    }
    const bool fits = std::ssize(ngram) == order_;
    if (fits) entries_[ngram] = entry;
    if (order_ > 1 || fields[1].starts_with('<')) continue;
    known += fits ? 1 : 0;
    long_names += !fits && unicode::code_points(fields[1]).size() > 1 ? 1 : 0;
  }
  throw Error("it is cut short, since it has no \\end\\");
}

bool SymbolNgram::is_arpa(std::string_view text) {
  return text.substr(0, 4096).find("\\data\\") != std::string_view::npos;
}

double SymbolNgram::log_prob(std::span<const int32_t> start, int32_t next) const {
  const std::span<const int32_t> history = start.last(std::min<size_t>(start.size(), order_ - 1));
  std::u32string ngram(history.begin(), history.end());
  if (std::ssize(history) < order_ - 1) ngram.insert(0, 1, begin_);
  return log_prob(ngram += static_cast<char32_t>(next));
}

double SymbolNgram::log_prob(std::u32string_view ngram) const {
  double back_offs = 0;
  for (; !ngram.empty(); ngram.remove_prefix(1)) {
    std::u32string key(ngram);
    if (const auto found = entries_.find(key); found != entries_.end())
      return back_offs + found->second.log_prob;
    key.pop_back();
    if (const auto history = entries_.find(key); history != entries_.end())
      back_offs += history->second.back_off;
  }
  return back_offs + unknown_;
}

}  // namespace limn
