#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace limn {

/// How captions are cut up. It is chosen when the data is prepared, and kept with the vocabulary.
enum class TokenizerKind : uint8_t {
  kWord,          ///< NeuralTalk2's rule for training, and the official scorer's for the metrics.
  kChar,          ///< For scripts without spaces.
  kPretokenized,  ///< At white space, and nothing else is touched.
};

const std::vector<std::string>& tokenizer_names();
std::string to_string(TokenizerKind tokenizer);
std::optional<TokenizerKind> parse_tokenizer(std::string_view name);

/// What a model learns. Words and characters are in lower case and without punctuation, all in
/// Unicode's sense, which for ASCII text is NeuralTalk2's. The gap between two characters is a
/// token too. Throws on invalid UTF-8.
std::vector<std::string> training_words(std::string_view caption,
                                        TokenizerKind tokenizer = TokenizerKind::kWord);

/// What the metrics compare.
std::vector<std::string> scoring_words(std::string_view caption, TokenizerKind tokenizer);

bool is_utf8(std::string_view text);
/// The same for texts that differ only in case or Unicode form. Invalid text stays as it is.
std::string folded_text(std::string_view text);

/// Whether the text is mostly in a script that puts no spaces between words.
bool is_unspaced(std::string_view text);

}  // namespace limn
