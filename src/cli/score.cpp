#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "limn/data/pair_predictions.h"
#include "limn/eval/scoring.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/text/bleu_tokenizer.h"
#include "output.h"
#include "score_output.h"
#include "shared_flags.h"
#include "transcript_scores.h"

namespace limn::cli {
namespace {

using Pairs = std::span<const ScoredCaption>;

void warn_of_references(Pairs pairs, TokenizerKind tokenizer) {
  int64_t blank = 0;
  for (const ScoredCaption& pair : pairs) blank += std::ranges::count(pair.references, "");
  if (blank > 0) {
    log_warning(fmt::format(
        "empty references ({} in all) count as the official scorer counts them, which lowers CIDEr",
        blank));
  }
  if (tokenizer != TokenizerKind::kChar && lack_spaces(pairs)) {
    log_warning("the references have no spaces between words; use --tokenizer char");
  }
}

/// The first name that is given decides, and failing that the references' script.
TokenizerKind choose_tokenizer(std::initializer_list<std::string> names, Pairs pairs) {
  for (const std::string& name : names) {
    if (const std::optional<TokenizerKind> tokenizer = parse_tokenizer(name)) return *tokenizer;
  }
  if (!lack_spaces(pairs)) return TokenizerKind::kWord;
  log_info("chose --tokenizer char, since the references have no spaces between words");
  return TokenizerKind::kChar;
}

std::vector<std::vector<std::string>> read_corpus(const std::vector<std::string>& files,
                                                  const ReadOptions& options) {
  CaptionSet set = read_caption_files(std::vector<Path>(files.begin(), files.end()), options);
  std::vector<std::vector<std::string>> corpus;
  for (CaptionedImage& image : set.images) {
    if (image.problem.empty()) corpus.push_back(std::move(image.captions));
  }
  return corpus;
}

nlohmann::json details_of(const Pairing& pairing, const Scores& scores, TokenizerKind tokenizer) {
  const Pairs pairs = pairing.pairs;
  nlohmann::json details = nlohmann::json::array();
  for (size_t i = 0; i < pairs.size(); ++i) {
    std::vector<std::vector<std::string>> references;
    references.reserve(pairs[i].references.size());
    for (const std::string& text : pairs[i].references)
      references.push_back(scoring_words(text, tokenizer));
    details.push_back({{"image_id", pairing.ids[i]},
                       {"CIDEr", scores.cider[i]},
                       {"words", scoring_words(pairs[i].candidate, tokenizer)},
                       {"references", references}});
  }
  return details;
}

}  // namespace

void score(const Arguments& arguments) {
  std::vector<std::string> reference_files;
  std::vector<std::string> corpus_files;
  std::string predictions_file;
  std::string prediction_column;
  ReadOptions reading;
  std::string tokenizer_name;
  std::string task;
  TranslationFiles translations;
  std::string symbols;
  bool json = false;
  bool per_image = false;

  Flags flags("score",
              "Scores predicted captions with BLEU, ROUGE-L and CIDEr-D, as the official COCO "
              "scorer does. Papers often print these times 100. With --task translate, it scores "
              "translations with BLEU and chrF, as sacreBLEU does, and with --task transcribe, "
              "transcripts with CER and WER.");
  add_task_flag(flags, task);
  flags
      .add("references", &reference_files,
           "People's captions, in any layout that prepro reads; or their translations, line for "
           "line")
      .required();
  flags
      .add("predictions", &predictions_file,
           "One caption for each image, in any of those layouts, such as a COCO result file or "
           "what eval "
           "or caption prints with --json; or a translation on each line")
      .required();
  add_reading_flags(flags, reading);
  flags.add("prediction_column", &prediction_column,
            "The column or JSON key that holds the predictions, if there is a choice");
  flags
      .add("tokenizer", &tokenizer_name,
           "As for prepro (default: as the files say, else by the script)")
      .one_of(tokenizer_names());
  flags.add("document_frequencies", &corpus_files,
            "Captions to take CIDEr's weights from (default: the scored images' references)");
  MeteorFlag meteor(flags);
  flags.add("json", &json, "Print the result as one JSON object");
  flags.add("per_image", &per_image, "Add each image's CIDEr and compared words; implies --json");
  flags.group("For --task translate");
  flags
      .add("bleu_tokenizer", &translations.bleu_tokenizer,
           "none is for text that is tokenised already (default: zh for Chinese, else 13a)")
      .one_of(bleu_tokenizer_names());
  flags.add("lowercase", &translations.lowercase, "Ignore case");
  flags.group("For --task transcribe");
  flags.add("symbols", &symbols,
            "A symbol table, if the gap or other symbols have names of their own");
  flags.most_used({"references", "predictions", "json"});
  flags.example("limn score --references captions_val2017.json --predictions vis/vis.json");
  flags.example("limn score --task translate --references test.de --predictions output.de");
  if (!flags.parse(arguments)) return;
  if (task == "transcribe") {
    refuse_flags(flags,
                 {"prediction_column", "tokenizer", "document_frequencies", "meteor_jar",
                  "per_image", "bleu_tokenizer", "lowercase"},
                 "another task than --task transcribe");
    return score_transcript_files(
        {{reference_files.begin(), reference_files.end()}, predictions_file, symbols, reading},
        json);
  }
  refuse_flags(flags, {"symbols"}, "--task transcribe");
  if (task == "translate") {
    refuse_flags(flags,
                 {"image_column", "caption_column", "prompt_column", "prediction_column",
                  "tokenizer", "document_frequencies", "meteor_jar", "per_image"},
                 "captions, not for --task translate");
    translations.references = std::move(reference_files);
    translations.predictions = predictions_file;
    translations.encoding = reading.encoding;
    return score_translation_files(translations, json);
  }
  refuse_flags(flags, {"bleu_tokenizer", "lowercase"}, "--task translate");
  meteor.check();

  ReadOptions shared = reading;
  for (const std::string& references : reference_files) {
    // In one table of both, the references' own column must not be scored against itself.
    if (std::error_code ignored; std::filesystem::equivalent(references, predictions_file, ignored))
      shared.caption_column.clear();
  }
  const PredictionFile file = read_predictions(predictions_file, shared, prediction_column);
  const References references(std::vector<Path>(reference_files.begin(), reference_files.end()),
                              reading);
  const Pairing pairing = pair_predictions(file.predictions, references);
  const ScoreBasis basis{
      .split = pairing.split ? to_string(*pairing.split) : file.split,
      .count = std::ssize(pairing.pairs),
      .decoding = file.decoding,
      .tokenizer = choose_tokenizer({tokenizer_name, file.tokenizer, references.set().tokenizer},
                                    pairing.pairs)};
  warn_of_references(pairing.pairs, basis.tokenizer);
  if (corpus_files.empty()) warn_if_too_few(pairing.pairs.size());

  Scores scores = score_captions(pairing.pairs, basis.tokenizer, read_corpus(corpus_files, reading),
                                 ProcessProgress());
  meteor.add_to(scores.metrics, pairing.pairs, basis.tokenizer);
  if (json || per_image) {
    nlohmann::json output = scores_as_json(scores.metrics, basis);
    output["missing"] = pairing.missing;
    if (per_image) output["per_image"] = details_of(pairing, scores, basis.tokenizer);
    print_json(output);
  } else {
    print_line(fmt::format("images {}  {}  ({})", basis.count, to_string(scores.metrics),
                           to_string(basis)));
  }
  meteor.throw_if_failed();
}

}  // namespace limn::cli
