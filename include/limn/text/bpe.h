#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace limn {

/// GPT-2's byte-level byte-pair encoding (Radford et al., 2019).
class ByteLevelBpe {
 public:
  /// As tokenizer.json has them, where a printable character stands for each byte.
  struct Tables {
    std::vector<std::string> tokens;                          ///< By id.
    std::vector<std::pair<std::string, std::string>> merges;  ///< The first is applied first.
    std::unordered_map<std::string, int32_t> special_tokens;
    bool isolates_digits = false;
  };

  /// Throws if a merge names a token that there is not.
  explicit ByteLevelBpe(Tables tables);

  /// Text that spells a special token is encoded as any other text is. A byte that has no token is
  /// dropped. Throws on invalid UTF-8. Any thread may call it.
  std::vector<int32_t> encode(std::string_view text) const;
  /// Leaves special tokens out. Bytes that make no character become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

  /// The bytes of each token, which may end inside a character. A special token has none.
  const std::vector<std::string>& tokens() const { return bytes_; }
  std::optional<int32_t> special_token(const std::string& name) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t token;
  };

  void encode_word(std::string_view word, std::vector<int32_t>& ids) const;

  std::vector<std::string> bytes_;
  std::array<int32_t, 256> of_byte_{};
  std::unordered_map<uint64_t, Merge> merges_;  ///< By the pair of ids.
  std::unordered_map<std::string, int32_t> special_tokens_;
  bool isolates_digits_;
};

/// Returns NFC, in which an accented letter has one spelling, whichever system saved it.
std::string composed(std::string_view text);

}  // namespace limn
