#include "transcript_scores.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "limn/core/error.h"
#include "limn/data/transcripts.h"
#include "limn/eval/transcription.h"
#include "limn/image/text_line.h"
#include "limn/process/log.h"
#include "limn/report/pages.h"
#include "limn/report/progress_display.h"
#include "limn/weights/checkpoint.h"
#include "output.h"
#include "score_output.h"

namespace limn::cli {
namespace {

std::array<std::pair<const char*, const ErrorRate*>, 2> named(const ErrorRates& rates) {
  return {{{"CER", &rates.characters}, {"WER", &rates.words}}};
}

nlohmann::json error_rates_json(const ErrorRates& rates) {
  nlohmann::json output{
      {"task", "transcribe"}, {"lines", rates.words.lines.size()}, {"metrics", rates.metrics()}};
  for (const auto& [name, rate] : named(rates)) {
    output["intervals"][name] = rate->interval();
    output["edits"][name] = {{"substitutions", rate->total.substitutions},
                             {"deletions", rate->total.deletions},
                             {"insertions", rate->total.insertions},
                             {"length", rate->total.length}};
  }
  return output;
}

std::vector<std::string> error_rates_text(const ErrorRates& rates) {
  std::vector<std::string> lines;
  for (const auto& [name, rate] : named(rates)) {
    const auto [low, high] = rate->interval();
    const ErrorCounts& sum = rate->total;
    lines.push_back(fmt::format(
        "{} {:.2f}  (95% interval {:.2f} to {:.2f}; {} substituted, {} deleted and {} inserted, of "
        "{})",
        name, sum.rate(), low, high, sum.substitutions, sum.deletions, sum.insertions, sum.length));
  }
  return lines;
}

/// For each reference, its prediction or null.
std::vector<const TranscribedLine*> match_lines(const std::vector<TranscribedLine>& references,
                                                const std::vector<TranscribedLine>& predictions) {
  NameIndex index;
  for (size_t i = 0; i < references.size(); ++i) index.add(references[i].name, i);
  std::vector<const TranscribedLine*> matched(references.size());
  std::vector<std::string> strays;
  for (const TranscribedLine& prediction : predictions) {
    const std::vector<size_t> found = index.find_anywhere(prediction.name);
    if (found.empty()) {
      strays.push_back(escape_controls(prediction.name));
    } else if (found.size() > 1 || std::exchange(matched[found[0]], &prediction) != nullptr) {
      throw Error(escape_controls(fmt::format(
          "{} is for '{}', which {}; give the lines' folders too", prediction.place,
          prediction.name,
          found.size() > 1 ? "matches several references" : "has a prediction already")));
    }
  }
  if (!strays.empty() && strays.size() == predictions.size()) {
    throw Error(
        fmt::format("no prediction has a reference, such as '{}'; in both files, each transcript "
                    "starts with its line's id",
                    strays[0]));
  }
  if (!strays.empty())
    log_warning(fmt::format("{} of the predictions, such as {}, have no reference", strays.size(),
                            strays[0]));
  return matched;
}

/// Returns how many lines it removed.
size_t leave_trained_out(const Checkpoint& model, std::vector<PreparedLine>& lines) {
  std::set<std::string> trained;
  model.read_metadata(
      [&](const nlohmann::json& metadata) { trained = metadata.value("trained_lines", trained); });
  const size_t count =
      std::erase_if(lines, [&](const PreparedLine& line) { return trained.contains(line.hash); });
  if (count > 0)
    log_warning(
        fmt::format("the model was trained on {} of these lines, which are left out", count));
  return count;
}

void write_transcript_page(const SplitEval& request, const ScoreBasis& basis, const LineSet& set,
                           std::span<const PreparedLine> lines, const Evaluation& evaluation,
                           const ErrorRates& rates, const Alphabet& alphabet) {
  const Metrics metrics = rates.metrics();
  PageHead head{
      .title = request.title,
      .subtitle = to_string(basis) +
                  ". Letters that are wrong are struck out, and those that belong are underlined",
      .figures = {metrics.begin(), metrics.end()},
      .findings = error_rates_text(rates)};
  head.figures.emplace_back("loss", evaluation.loss.value());
  std::vector<Card> cards;
  cards.reserve(lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    cards.push_back(
        {.name = lines[i].name,
         .picture = inline_picture(to_picture(set.read(lines[i]))),
         .references = {fmt::format("{}", fmt::join(lines[i].symbols, ""))},
         .score = rates.characters.lines[i].rate(),
         .metric = "CER",
         .edits = align(lines[i].symbols, alphabet.parse(evaluation.predictions[i].caption))});
  }
  std::ranges::stable_sort(cards, std::greater(), &Card::score);
  make_folder(request.page.parent_path());
  write_gallery(request.page, head, cards, terms_of(TaskKind::kTranscribe));
  log_info(fmt::format("lines and their errors: {}", request.page.string()));
}

}  // namespace

void score_transcript_files(const TranscriptFiles& files, bool json) {
  std::optional<Alphabet> table;
  if (!files.symbols.empty()) table = read_symbol_table(files.symbols, files.reading.encoding);
  const std::vector<TranscribedLine> references =
      read_transcripts(files.references, files.reading, table ? &*table : nullptr);
  // A prediction in plain text is split as its reference is.
  Symbols used;
  for (const TranscribedLine& line : references)
    used.insert(used.end(), line.symbols.begin(), line.symbols.end());
  const Alphabet alphabet = table ? table->grown_by(used) : Alphabet(used);
  const bool has_names = table || alphabet.kind() != TokenizerKind::kChar;
  const std::vector<TranscribedLine> predictions =
      read_transcripts({&files.predictions, 1}, files.reading, has_names ? &alphabet : nullptr);

  ErrorRates rates;
  std::vector<std::string> missing;
  const std::vector<const TranscribedLine*> matched = match_lines(references, predictions);
  for (size_t i = 0; i < references.size(); ++i) {
    // A page's line without text has not been transcribed, and so has no right answer.
    if (references[i].page && references[i].symbols.empty()) continue;
    if (matched[i] == nullptr) {
      missing.push_back(references[i].name);
    } else {
      rates.add(references[i].symbols, matched[i]->symbols);
    }
  }
  if (rates.characters.total.length == 0)
    throw Error("the references have no text for these predictions' lines");
  if (!missing.empty()) {
    log_warning(escape_controls(
        fmt::format("{} of the lines, such as {}, have no prediction and are left out",
                    missing.size(), missing[0])));
  }
  nlohmann::json output = error_rates_json(rates);
  output["missing"] = missing;
  if (json) return print_json(output);
  print_line(fmt::format("{} lines\n{}", rates.words.lines.size(),
                         fmt::join(error_rates_text(rates), "\n")));
}

void eval_line_reader(Pipeline& pipeline, const SplitEval& request) {
  const LineSet set(request.input_h5, request.input_json);
  const Split split = parse_split(request.split)
                          .value_or(set.lines(Split::kTest).empty() ? Split::kVal : Split::kTest);
  std::vector<PreparedLine> lines(set.lines(split).begin(), set.lines(split).end());
  const size_t left_out =
      split == Split::kTrain ? 0 : leave_trained_out(*pipeline.checkpoints()[0], lines);
  if (request.limit >= 0 && request.limit < std::ssize(lines)) lines.resize(request.limit);
  if (lines.empty()) {
    throw Error(fmt::format("{} has no {} lines{}; choose another --split",
                            request.input_json.string(), to_string(split),
                            left_out > 0 ? " that the model was not trained on" : ""));
  }
  const auto& alphabet = dynamic_cast<const Alphabet&>(pipeline.tokenizer());
  const Evaluation evaluation =
      evaluate(pipeline, set, lines, request.decoding, *make_progress_display());
  const ScoreBasis basis{to_string(split), std::ssize(lines), request.decoding.describe(alphabet),
                         TokenizerKind::kWord, TaskKind::kTranscribe};
  const ErrorRates rates = score_transcripts(lines, evaluation.predictions, alphabet);

  nlohmann::json output = error_rates_json(rates);
  output.update({{"model", request.title},
                 {"split", basis.split},
                 {"left_out", left_out},
                 {"decoding", basis.decoding},
                 {"loss", evaluation.loss.value()}});
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::vector<int32_t> ids =
        alphabet.ids_of(alphabet.parse(evaluation.predictions[i].caption));
    output["predictions"].push_back({{"file", lines[i].name},
                                     {"text", alphabet.text_of(ids)},
                                     {"symbols", alphabet.names_of(ids)}});
  }
  const auto write_page = [&] {
    if (!request.page.empty())
      write_transcript_page(request, basis, set, lines, evaluation, rates, alphabet);
  };
  write_and_print(write_page, [&] {
    if (request.json) return print_json(output);
    print_line(fmt::format("{}\nloss {:.4f}\n{}", to_string(basis), evaluation.loss.value(),
                           fmt::join(error_rates_text(rates), "\n")));
  });
}

}  // namespace limn::cli
