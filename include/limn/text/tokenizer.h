#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace limn {

/// How captions are split into tokens. The kind is chosen when the data is prepared, and is stored
/// with the vocabulary.
enum class TokenizerKind : uint8_t {
  kWord,          ///< NeuralTalk2's rule for training, and the official scorer's for the metrics.
  kChar,          ///< For scripts without spaces.
  kPretokenized,  ///< Splits at white space and changes nothing else.
};

const std::vector<std::string>& tokenizer_names();
std::string to_string(TokenizerKind tokenizer);
std::optional<TokenizerKind> parse_tokenizer(std::string_view name);

/// Splits a caption into the tokens that a model learns. Word and character tokens are lower-cased
/// and lose their punctuation by Unicode's rules, which equal NeuralTalk2's for ASCII text. For the
/// character tokenizer, a space is a token too. Throws on invalid UTF-8.
std::vector<std::string> training_words(std::string_view caption,
                                        TokenizerKind tokenizer = TokenizerKind::kWord);

/// Splits a caption into the tokens that the metrics compare.
std::vector<std::string> scoring_words(std::string_view caption, TokenizerKind tokenizer);

bool is_utf8(std::string_view text);
/// Applies Unicode case folding and normalisation, so that texts which differ only in those compare
/// equal. Invalid UTF-8 is returned as it is.
std::string folded_text(std::string_view text);

/// Whether the text is mostly in a script that puts no spaces between words.
bool is_unspaced(std::string_view text);

/// Drops whatever follows the last whole sentence, which may be all of the text.
std::string_view whole_sentences(std::string_view text);

struct SpecialTokens {
  int32_t bos = 0;
  int32_t eos = 0;
  std::optional<int32_t> unk;
};

/// What the code outside a model knows of its tokens.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// The number of ids, special tokens included. A model has a logit for each.
  virtual int32_t size() const = 0;
  virtual SpecialTokens special_tokens() const = 0;
  /// The text of each id that can stand in a caption.
  virtual const std::vector<std::string>& tokens() const = 0;
  virtual std::optional<int32_t> find(const std::string& token) const = 0;
  virtual std::string decode(std::span<const int32_t> ids) const = 0;
  /// How the metrics should cut up the text that it gives.
  virtual TokenizerKind kind() const = 0;

  /// Whether it spells any text from pieces of its own. If not, its tokens are a prepared data
  /// set's words, and that set's labels are its captions.
  virtual bool is_subword() const { return false; }
  /// Only a subword tokenizer can do this.
  virtual std::vector<int32_t> encode(std::string_view caption) const;
};

}  // namespace limn
