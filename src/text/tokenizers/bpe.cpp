#include "limn/text/bpe.h"

#include <fmt/format.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <queue>

#include "limn/core/error.h"
#include "unicode.h"

namespace limn {
namespace {

constexpr int32_t kNoToken = -1;

/// A regular expression that matches at every place in a text, and so cuts it into pieces.
class Splitter {
 public:
  explicit Splitter(const std::string& pattern) {
    int error = 0;
    PCRE2_SIZE where = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), pattern.size(),
                              PCRE2_UTF | PCRE2_ANCHORED, &error, &where, nullptr));
    if (!code_) throw Error("this PCRE2 library was built without Unicode");
  }

  /// `text` must be valid UTF-8.
  std::vector<std::string_view> operator()(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
      if (pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                      PCRE2_NO_UTF_CHECK, match.get(), nullptr) < 0)
        throw Error(fmt::format("'{:.40}' cannot be split into words", text));
      pieces.push_back(text.substr(0, pcre2_get_ovector_pointer(match.get())[1]));
    }
    return pieces;
  }

 private:
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
};

/// White space is spelt out, since PCRE2's \s has one character that Unicode's lacks.
std::string word_pattern() {
  return fmt::format(
      R"('(?:s|t|re|ve|m|ll|d)| ?\p{{L}}+| ?\p{{N}}+| ?[^{0}\p{{L}}\p{{N}}]+|[{0}]+(?![^{0}])|[{0}]+)",
      R"(\t-\r\x{85}\p{Z})");
}

/// The character that stands for each byte. Printable bytes stand for themselves.
std::array<char32_t, 256> byte_characters() {
  std::array<char32_t, 256> characters{};
  char32_t next = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : next++;
  }
  return characters;
}

uint64_t pair_of(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

ByteLevelBpe::ByteLevelBpe(Tables tables)
    : bytes_(tables.tokens.size()),
      special_tokens_(std::move(tables.special_tokens)),
      isolates_digits_(tables.isolates_digits) {
  std::unordered_map<char32_t, char> byte_of;
  for (const char32_t character : byte_characters())
    byte_of.emplace(character, static_cast<char>(byte_of.size()));
  of_byte_.fill(kNoToken);

  std::unordered_map<std::string_view, int32_t> ids;
  for (int32_t id = 0; id < std::ssize(tables.tokens); ++id) {
    const std::string& token = tables.tokens[id];
    if (special_tokens_.contains(token)) continue;
    ids.emplace(token, id);
    for (const char32_t character : unicode::decode(token)) {
      const auto byte = byte_of.find(character);
      if (byte == byte_of.end())
        throw Error(fmt::format("its token '{}' is not made of bytes", token));
      bytes_[id] += byte->second;
    }
    if (bytes_[id].size() == 1) of_byte_[static_cast<uint8_t>(bytes_[id][0])] = id;
  }
  const auto id_of = [&](const std::string& token) {
    const auto found = ids.find(token);
    if (found == ids.end())
      throw Error(fmt::format("its merges have '{}', which is no token", token));
    return found->second;
  };
  int32_t rank = 0;
  for (const auto& [left, right] : tables.merges)
    merges_.emplace(pair_of(id_of(left), id_of(right)), Merge{rank++, id_of(left + right)});
}

std::vector<int32_t> ByteLevelBpe::encode(std::string_view text) const {
  static const Splitter around_digits(R"(\p{N}|\P{N}+)");
  static const Splitter into_words(word_pattern());
  if (unicode::find_invalid_byte(text) != std::string_view::npos)
    throw Error(fmt::format("'{:.60}' is not UTF-8", unicode::repaired(text)));
  std::vector<int32_t> ids;
  for (const std::string_view part : isolates_digits_ ? around_digits(text) : std::vector{text}) {
    for (const std::string_view word : into_words(part)) encode_word(word, ids);
  }
  return ids;
}

/// A script without spaces has words of thousands of bytes, so the pairs wait in a heap.
void ByteLevelBpe::encode_word(std::string_view word, std::vector<int32_t>& ids) const {
  struct Symbol {
    int32_t token;
    int32_t previous;
    int32_t next;
  };
  std::vector<Symbol> symbols;
  for (const unsigned char byte : word) {
    const auto place = static_cast<int32_t>(symbols.size());
    if (of_byte_[byte] != kNoToken) symbols.push_back({of_byte_[byte], place - 1, place + 1});
  }
  const auto end = static_cast<int32_t>(symbols.size());
  const auto merge_at = [&](int32_t place) -> const Merge* {
    if (place < 0 || symbols[place].next == end) return nullptr;
    const auto found =
        merges_.find(pair_of(symbols[place].token, symbols[symbols[place].next].token));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using RankAndPlace = std::pair<int32_t, int32_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> waiting;
  const auto consider = [&](int32_t place) {
    if (const Merge* merge = merge_at(place)) waiting.emplace(merge->rank, place);
  };
  for (int32_t place = 0; place < end; ++place) consider(place);

  while (!waiting.empty()) {
    const auto [rank, place] = waiting.top();
    waiting.pop();
    // An earlier merge may have taken either half of this pair.
    const Merge* merge = merge_at(place);
    if (merge == nullptr || merge->rank != rank) continue;
    Symbol& left = symbols[place];
    symbols[left.next].token = kNoToken;
    left.token = merge->token;
    left.next = symbols[left.next].next;
    if (left.next != end) symbols[left.next].previous = place;
    consider(left.previous);
    consider(place);
  }
  for (int32_t place = 0; place != end; place = symbols[place].next)
    ids.push_back(symbols[place].token);
}

std::string ByteLevelBpe::decode(std::span<const int32_t> ids) const {
  std::string bytes;
  for (const int32_t id : ids) bytes += bytes_.at(id);
  return unicode::repaired(bytes);
}

std::optional<int32_t> ByteLevelBpe::special_token(const std::string& name) const {
  const auto found = special_tokens_.find(name);
  return found != special_tokens_.end() ? std::optional(found->second) : std::nullopt;
}

std::string composed(std::string_view text) { return unicode::encode(unicode::decode(text)); }

}  // namespace limn
