#include "line_flags.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/data/line_set.h"
#include "limn/data/text_lines.h"
#include "limn/data/transcripts.h"
#include "limn/text/symbol_ngram.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

SymbolNgram load_language_model(const Path& source, const Alphabet& alphabet, int order,
                                const std::string& encoding, const Flags& flags) {
  std::vector<Symbols> transcripts;
  if (LineCatalogue::recognizes(source)) {
    const LineCatalogue catalogue(source);
    for (const PreparedLine& line : catalogue.splits.at(Split::kTrain))
      transcripts.push_back(line.symbols);
    return {alphabet, transcripts, order};
  }
  const std::string text = is_directory(source) ? "" : read_unpacked_text(source, encoding);
  if (SymbolNgram::is_arpa(text)) {
    refuse_flags(flags, {"ngram_order"}, "a --language_model that is built, not an ARPA file");
    try {
      return {alphabet, text};
    } catch (const Error& error) {
      throw Error(fmt::format("--language_model {}: {}", source.string(), error.what()));
    }
  }
  if (source.extension() == ".txt" || source.extension() == ".gz") {
    const std::vector<std::string> lines = read_lines(source, encoding);
    // A table's ids have digits, and most lines of prose start with none.
    const auto has_id = [](const std::string& line) {
      return line.find_first_of("0123456789") < line.find_first_of(" \t");
    };
    if (2 * std::ranges::count_if(lines, has_id) < std::ssize(lines)) {
      for (const std::string& line : lines) transcripts.push_back(alphabet.split(line));
      std::erase(transcripts, Symbols());
      return {alphabet, transcripts, order};
    }
  }
  for (TranscribedLine& line : read_transcripts({&source, 1}, {.encoding = encoding}, &alphabet)) {
    if (!line.symbols.empty()) transcripts.push_back(std::move(line.symbols));
  }
  if (transcripts.empty()) throw Error(source.string() + " has no text for a language model");
  return {alphabet, transcripts, order};
}

}  // namespace

LanguageModelFlags::LanguageModelFlags(Flags& flags, const std::vector<std::string>& except)
    : flags_(flags), fields_(given_.line_fields()), order_(SymbolNgram::kUsualOrder) {
  flags.add("language_model", &source_,
            "A character n-gram to search with: an ARPA file, or prose or transcripts to build one "
            "from, or the prepared JSON file whose train lines are those");
  flags.add("ngram_order", &order_, "Of a language model that is built").between(1, 12);
  std::erase_if(fields_,
                [&](const Field& field) { return std::ranges::count(except, field.name); });
  add_fields(flags, fields_);
}

std::vector<std::string> LanguageModelFlags::names() {
  return {"language_model", "ngram_order", "language_model_weight", "insertion_bonus"};
}

DecodeOptions LanguageModelFlags::options(const Pipeline& pipeline, const std::string& encoding,
                                          FieldValues more) const {
  pipeline.require_task(TaskKind::kTranscribe);
  more.merge(given_values(flags_, fields_));
  if (source_.empty()) {
    refuse_flags(flags_, {"ngram_order"}, "a --language_model");
    return pipeline.line_options(more);
  }
  return pipeline.line_options(
      more, std::make_shared<SymbolNgram>(
                load_language_model(source_, dynamic_cast<const Alphabet&>(pipeline.tokenizer()),
                                    static_cast<int>(order_), encoding, flags_)));
}

}  // namespace limn::cli
