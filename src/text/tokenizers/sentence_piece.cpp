#include "limn/text/sentence_piece.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "limn/core/error.h"
#include "unicode.h"

namespace limn {
namespace {

constexpr std::string_view kWordStart = "\u2581";

/// More lines than this would not change the merges, and would only take memory.
constexpr size_t kMostLearntLines = 2'000'000;

class LineIterator final : public sentencepiece::SentenceIterator {
 public:
  explicit LineIterator(std::span<const std::string> lines) : lines_(lines) {}

  bool done() const override { return lines_.empty(); }
  void Next() override { lines_ = lines_.subspan(1); }
  const std::string& value() const override { return lines_.front(); }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  std::span<const std::string> lines_;
};

/// Takes lines from all through the text. The library aborts on a word of 65,536 characters, so a
/// line is cut long before that.
std::vector<std::string> lines_to_learn_from(std::span<const std::string_view> lines) {
  constexpr size_t kMostCharacters = 1000;
  std::vector<std::string> sample;
  // An odd stride takes both languages, if their lines alternate.
  const size_t stride = (lines.size() / kMostLearntLines + 1) | 1;
  for (size_t i = 0; i < lines.size(); i += stride)
    sample.push_back(unicode::encode(unicode::code_points(lines[i]).substr(0, kMostCharacters)));
  return sample;
}

/// Every character has a piece, as do the 256 bytes, the space, and three special tokens.
int64_t least_vocab_size(std::span<const std::string> lines) {
  std::unordered_set<char32_t> characters{U' '};
  for (const std::string& line : lines) {
    for (const char32_t c : unicode::code_points(line)) characters.insert(c);
  }
  return std::ssize(characters) + 256 + 3;
}

/// A small corpus cannot teach many rare pieces. This gives Multi30k about 8,000 merges, and a
/// million pairs the usual 32,000.
int64_t usual_merges(std::span<const std::string> lines) {
  constexpr int64_t kBytesForEachMerge = 500;
  int64_t bytes = 0;
  for (const std::string& line : lines) bytes += std::ssize(line);
  return std::clamp<int64_t>(bytes / kBytesForEachMerge, 500, 32'000);
}

bool ends_sentence(std::string_view piece, std::string_view next) {
  const auto ends_with_any = [&](std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks, [&](std::string_view mark) { return piece.ends_with(mark); });
  };
  return ends_with_any({"。", "！", "？"}) ||
         (ends_with_any({".", "!", "?", "؟", "।"}) && next.starts_with(kWordStart));
}

}  // namespace

std::string plain_line(std::string_view text) {
  if (!is_utf8(text)) throw Error("the text is not UTF-8");
  std::u32string line;
  for (const char32_t c : unicode::decode(text)) {
    // Files that were joined with cat have byte-order marks in the middle.
    if (c == U'\uFEFF') continue;
    if (!unicode::is_space(c)) {
      line += c;
    } else if (!line.empty() && !line.ends_with(U' ')) {
      line += U' ';
    }
  }
  if (line.ends_with(U' ')) line.pop_back();
  return unicode::encode(line);
}

SentencePieceTokenizer::SentencePieceTokenizer(std::string model, TokenizerKind kind)
    : model_(std::move(model)),
      kind_(kind),
      processor_(std::make_unique<sentencepiece::SentencePieceProcessor>()) {
  if (!processor_->LoadFromSerializedProto(model_).ok())
    throw Error("does not hold a SentencePiece model");
  bool spells_bytes = false;
  for (int id = 0; id < processor_->GetPieceSize(); ++id) {
    pieces_.emplace_back(processor_->IdToPiece(id));
    spells_bytes |= processor_->IsByte(id);
  }
  // A model from elsewhere may lack either token, as Marian's lack BOS.
  special_.eos = processor_->eos_id() >= 0 ? processor_->eos_id() : std::ssize(pieces_);
  if (processor_->eos_id() < 0) pieces_.emplace_back("</s>");
  special_.bos = processor_->bos_id() >= 0 ? processor_->bos_id() : special_.eos;
  if (!spells_bytes) special_.unk = processor_->unk_id();
}

SentencePieceTokenizer::~SentencePieceTokenizer() = default;

std::optional<int32_t> SentencePieceTokenizer::find(const std::string& token) const {
  const int32_t id = processor_->PieceToId(token);
  return pieces_[id] == token ? std::optional(id) : std::nullopt;
}

std::string SentencePieceTokenizer::decode(std::span<const int32_t> ids) const {
  std::vector<int> pieces(ids.begin(), ids.end());
  std::erase(pieces, special_.eos);
  return plain_line(unicode::repaired(processor_->DecodeIds(pieces)));
}

std::vector<int32_t> SentencePieceTokenizer::encode(std::string_view text) const {
  return processor_->EncodeAsIds(plain_line(text));
}

std::string learn_sentence_pieces(std::span<const std::string_view> lines,
                                  std::optional<int64_t> vocab_size, TokenizerKind kind) {
  const std::vector<std::string> sample = lines_to_learn_from(lines);
  const int64_t least = least_vocab_size(sample);
  if (vocab_size && *vocab_size < least) {
    throw UsageError(fmt::format(
        "``vocab_size`` must be at least {}, to hold this text's characters and the 256 bytes",
        least));
  }
  // Tokenised text has its punctuation set apart already, and entities such as &apos;s are words.
  const char* splits = kind == TokenizerKind::kPretokenized ? "false" : "true";
  const std::unordered_map<std::string, std::string> settings{
      {"model_type", "bpe"},
      {"vocab_size", std::to_string(vocab_size.value_or(least + usual_merges(sample)))},
      {"hard_vocab_limit", "false"},
      {"character_coverage", "1"},
      {"byte_fallback", "true"},
      // The library's default, NFKC, would turn Chinese punctuation into ASCII.
      {"normalization_rule_name", "identity"},
      {"split_by_unicode_script", splits},
      {"split_by_number", splits},
      {"num_threads", "1"},
      {"minloglevel", "2"}};
  LineIterator iterator(sample);
  std::string model;
  const auto status = sentencepiece::SentencePieceTrainer::Train(settings, &iterator, &model);
  if (!status.ok()) throw Error("SentencePiece could not learn this text: " + status.ToString());
  return model;
}

std::vector<std::span<const int32_t>> split_long_line(std::span<const int32_t> ids,
                                                      const Tokenizer& tokenizer, size_t limit) {
  const auto piece = [&](size_t i) -> std::string_view { return tokenizer.tokens()[ids[i]]; };
  const auto first_part = [&] {
    size_t last_word = 0;
    for (size_t end = 1; end < ids.size() && end <= limit; ++end) {
      if (ends_sentence(piece(end - 1), piece(end))) return end;
      if (piece(end).starts_with(kWordStart)) last_word = end;
    }
    if (ids.size() <= limit) return ids.size();
    return last_word > limit / 2 ? last_word : limit;
  };
  const bool is_long = ids.size() > limit;
  std::vector<std::span<const int32_t>> parts;
  while (!ids.empty()) {
    parts.push_back(ids.first(is_long ? first_part() : ids.size()));
    ids = ids.subspan(parts.back().size());
  }
  return parts;
}

}  // namespace limn
