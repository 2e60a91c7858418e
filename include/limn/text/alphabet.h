// What a line reader writes. A symbol is usually one character, but may have any name, as "s_pt".
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "limn/text/tokenizer.h"

namespace limn {

/// A transcript has no gap at its ends, and no two gaps together.
using Symbols = std::vector<std::string>;
constexpr const char* kGap = " ";
constexpr const char* kUsualGapName = "<space>";

/// Whether a symbol table can mean nothing by this name but the gap between words.
bool is_gap_name(std::string_view name);

// Both take UTF-8, and put it into NFC.
Symbols characters_of(std::string_view text);
/// Reads Laia's form, in which spaces divide the symbols and the gap has a name.
Symbols parse_symbols(std::string_view text, std::string_view gap_name = kUsualGapName);

/// Id 0 is CTC's blank, which also stands for a line's beginning and its end.
class Alphabet final : public Tokenizer {
 public:
  /// A symbol that is repeated keeps its first place.
  explicit Alphabet(const Symbols& symbols, std::string gap_name = kUsualGapName);

  int32_t size() const override { return static_cast<int32_t>(tokens_.size()); }
  SpecialTokens special_tokens() const override { return {}; }
  const std::vector<std::string>& tokens() const override { return tokens_; }
  std::optional<int32_t> find(const std::string& token) const override;
  /// `kChar` if every symbol is one character.
  TokenizerKind kind() const override { return kind_; }
  /// Gives plain text or, if that would hide where a symbol ends, Laia's form. `parse` undoes it.
  std::string decode(std::span<const int32_t> ids) const override;
  Symbols parse(std::string_view decoded) const;

  /// Without the blank.
  Symbols symbols() const { return {tokens_.begin() + 1, tokens_.end()}; }
  const std::string& gap_name() const { return gap_name_; }
  Symbols symbols_of(std::span<const int32_t> ids) const;
  /// As a symbol table has them, with the gap by its name.
  std::vector<std::string> names_of(std::span<const int32_t> ids) const;
  std::string text_of(std::span<const int32_t> ids) const;
  /// Leaves out the symbols that it lacks.
  std::vector<int32_t> ids_of(const Symbols& symbols) const;
  /// Splits plain text at its longest symbols.
  Symbols split(std::string_view text) const;
  /// Its own symbols keep their ids.
  Alphabet grown_by(const Symbols& more) const;

 private:
  std::vector<std::string> tokens_{"<ctc>"};
  std::unordered_map<std::string, int32_t> ids_;
  std::string gap_name_;
  TokenizerKind kind_ = TokenizerKind::kChar;
};

}  // namespace limn
