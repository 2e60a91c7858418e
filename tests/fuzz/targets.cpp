#include "targets.h"

#include <sys/mman.h>

#include <cmath>
#include <stdexcept>

#include "../../src/data/catalogue.h"
#include "limn/core/error.h"
#include "limn/data/predictions.h"
#include "limn/layout/page.h"
#include "limn/models/model_builder.h"
#include "limn/models/pretrained_encoder.h"
#include "limn/text/symbol_ngram.h"
#include "limn/text/word_choice.h"
#include "limn/train/run_checkpoint.h"

namespace limn::test {
namespace {

/// A file in memory, which each call fills anew.
Path as_file(std::string_view bytes) {
  static const Path path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  File(path, File::Mode::kReplace).write_at(0, std::as_bytes(std::span(bytes)));
  return path;
}

bool accepts(const std::function<void()>& parse) {
  try {
    parse();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

bool captions(std::string_view bytes) {
  const Path path = as_file(bytes);
  const bool as_captions = accepts([&] {
    for (const CaptionedImage& image : read_caption_files({&path, 1}).images) {
      const bool whole = !image.captions.empty() && (image.id || !image.file_path.empty());
      require(whole || !image.problem.empty(), "a record is whole, or says why not");
    }
  });
  const bool as_predictions = accepts([&] { read_predictions(path); });
  const bool as_catalogue = accepts([&] {
    const File file(path, File::Mode::kRead);
    for (const CatalogueEntry& entry : read_catalogue(file).images)
      if (entry.has_captions) read_entry_texts(file, entry, "captions");
  });
  return as_captions || as_predictions || as_catalogue;
}

bool image(std::string_view bytes) {
  return accepts([&] {
    const Image decoded = decode_image(bytes);
    require(decoded.rgb.size() == size_t{3} * decoded.width * decoded.height, "the size is true");
    // Larger ones reach nothing new, and take the time of thousands.
    if (decoded.rgb.size() < 100'000) resize(decoded, 5, 7);
  });
}

bool model(std::string_view bytes) {
  return accepts([&] {
    const Checkpoint checkpoint(as_file(bytes));
    read_config(checkpoint);
    read_run_state(checkpoint);
  });
}

bool encoder(std::string_view bytes) {
  return accepts([&] {
    Progress silent;
    open_cnn_model(as_file(bytes), silent);
  });
}

bool words(std::string_view bytes) {
  bool accepted = false;
  for (const TokenizerKind tokenizer :
       {TokenizerKind::kWord, TokenizerKind::kChar, TokenizerKind::kPretokenized}) {
    const ScoredCaption pair{std::string(bytes), {std::string(bytes.substr(bytes.size() / 2))}};
    const double rouge = score_captions({&pair, 1}, tokenizer).metrics.at("ROUGE_L");
    require(rouge >= 0 && rouge <= 1 + 1e-9, "a score is in range");
    WordCounts counts;
    accepted = accepts([&] {
      for (const std::string& word : training_words(bytes, tokenizer)) ++counts[word];
    });
    require(choose_words(counts, 1, tokenizer).index_of.size() == counts.size(),
            "every word has an index");
  }
  return accepted;
}

bool page(std::string_view bytes) {
  return accepts([&] {
    const Page page(as_file(bytes));
    const Image paper{64, 48, std::vector<uint8_t>(size_t{3} * 64 * 48, 200)};
    const std::vector<InputLine> lines = read_input_lines(&page, [&] { return Image(paper); });
    require(lines.size() == page.lines().size(), "every line is cut, or says why not");
    const std::vector<std::optional<LineReading>> readings(
        lines.size(), LineReading{"<a>", 1, {{"<a>", 1, {0, 0, 1, 1}}}});
    const Page filled(as_file(page.filled_with(readings)));
    for (const Page::Line& line : filled.lines()) require(line.text == "<a>", "text stays text");
  });
}

bool arpa(std::string_view bytes) {
  return accepts([&] {
    const SymbolNgram model(Alphabet({"a", "b", " "}), bytes);
    require(!std::isnan(model.log_prob(std::vector{1, 2}, 0)), "a probability is a number");
  });
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets{
      {"caffe", encoder}, {"captions", captions}, {"image", image}, {"safetensors", model},
      {"torch7", model},  {"words", words},       {"page", page},   {"arpa", arpa}};
  return targets;
}

}  // namespace limn::test
