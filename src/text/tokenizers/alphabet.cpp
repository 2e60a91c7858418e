#include "limn/text/alphabet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/text/sentence_piece.h"
#include "unicode.h"

namespace limn {

bool is_gap_name(std::string_view name) {
  return name == kUsualGapName || name == "{space}" || name == "<sp>" || name == "<SPACE>";
}

Symbols characters_of(std::string_view text) {
  Symbols characters;
  for (const char32_t c : unicode::code_points(plain_line(text)))
    characters.push_back(unicode::encode({&c, 1}));
  return characters;
}

Symbols parse_symbols(std::string_view text, std::string_view gap_name) {
  Symbols symbols;
  for (std::string& name : training_words(plain_line(text), TokenizerKind::kPretokenized)) {
    if (name != gap_name && !is_gap_name(name)) {
      symbols.push_back(std::move(name));
    } else if (!symbols.empty() && symbols.back() != kGap) {
      symbols.emplace_back(kGap);
    }
  }
  if (!symbols.empty() && symbols.back() == kGap) symbols.pop_back();
  return symbols;
}

Alphabet::Alphabet(const Symbols& symbols, std::string gap_name) : gap_name_(std::move(gap_name)) {
  for (const std::string& symbol : symbols) {
    if (ids_.try_emplace(symbol, size()).second) tokens_.push_back(symbol);
    if (unicode::code_points(symbol).size() != 1) kind_ = TokenizerKind::kPretokenized;
  }
  // A recipe's name for the gap, such as @, may be a character of another's text.
  if (ids_.contains(gap_name_)) gap_name_ = kUsualGapName;
}

std::optional<int32_t> Alphabet::find(const std::string& token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

std::string Alphabet::decode(std::span<const int32_t> ids) const {
  return kind_ == TokenizerKind::kChar ? text_of(ids)
                                       : fmt::format("{}", fmt::join(names_of(ids), " "));
}

Symbols Alphabet::parse(std::string_view decoded) const {
  return kind_ == TokenizerKind::kChar ? characters_of(decoded) : parse_symbols(decoded, gap_name_);
}

Symbols Alphabet::symbols_of(std::span<const int32_t> ids) const {
  Symbols found;
  for (const int32_t id : ids) found.push_back(tokens_.at(id));
  return found;
}

std::vector<std::string> Alphabet::names_of(std::span<const int32_t> ids) const {
  std::vector<std::string> names = symbols_of(ids);
  std::ranges::replace(names, std::string(kGap), gap_name_);
  return names;
}

std::string Alphabet::text_of(std::span<const int32_t> ids) const {
  return fmt::format("{}", fmt::join(symbols_of(ids), ""));
}

std::vector<int32_t> Alphabet::ids_of(const Symbols& symbols) const {
  std::vector<int32_t> ids;
  for (const std::string& symbol : symbols) {
    if (const std::optional<int32_t> id = find(symbol)) ids.push_back(*id);
  }
  return ids;
}

Symbols Alphabet::split(std::string_view text) const {
  const Symbols characters = characters_of(text);
  const size_t longest = std::ranges::max(tokens_, {}, &std::string::size).size();
  Symbols found;
  for (size_t at = 0; at < characters.size();) {
    std::string run = found.emplace_back(characters[at]);
    for (size_t end = ++at; end < characters.size() && run.size() < longest; ++end) {
      run += characters[end];
      if (!ids_.contains(run)) continue;
      found.back() = run;
      at = end + 1;
    }
  }
  return found;
}

Alphabet Alphabet::grown_by(const Symbols& more) const {
  Symbols all = symbols();
  all.insert(all.end(), more.begin(), more.end());
  return Alphabet(all, gap_name_);
}

}  // namespace limn
