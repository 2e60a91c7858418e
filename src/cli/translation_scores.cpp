#include "translation_scores.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "limn/core/error.h"
#include "limn/eval/translation.h"
#include "limn/process/log.h"
#include "limn/report/pages.h"
#include "limn/report/progress_display.h"
#include "output.h"
#include "score_output.h"

namespace limn::cli {
namespace {

std::string signature_of(const TranslationScores& scores, const std::string& metric) {
  return scores.signatures.at(metric) + "|version:limn-" LIMN_VERSION;
}

nlohmann::json translation_json(const TranslationScores& scores) {
  return {{"task", "translate"},
          {"sentences", scores.chrf.size()},
          {"metrics", scores.metrics},
          {"signature",
           {{"BLEU", signature_of(scores, "BLEU")}, {"chrF", signature_of(scores, "chrF")}}},
          {"precisions", scores.precisions},
          {"brevity_penalty", scores.brevity_penalty},
          {"words", scores.words},
          {"reference_words", scores.reference_words}};
}

void print_translation_scores(const TranslationScores& scores) {
  print_line(fmt::format("BLEU {:.2f}  {:.1f}, {} words against {}  ({})",
                         scores.metrics.at("BLEU"), fmt::join(scores.precisions, "/"), scores.words,
                         scores.reference_words, signature_of(scores, "BLEU")));
  print_line(
      fmt::format("chrF {:.2f}  ({})", scores.metrics.at("chrF"), signature_of(scores, "chrF")));
}

BleuTokenizer choose_bleu_tokenizer(const std::string& name,
                                    std::span<const ScoredCaption> sentences) {
  const std::vector<std::string>& names = bleu_tokenizer_names();
  if (!name.empty())
    return static_cast<BleuTokenizer>(std::ranges::find(names, name) - names.begin());
  const BleuTokenizer usual = usual_bleu_tokenizer(sentences);
  if (usual == BleuTokenizer::kZh)
    log_info("chose --bleu_tokenizer zh, since the references have no spaces between words");
  const auto is_tokenised = [](const ScoredCaption& each) {
    return each.candidate.ends_with(" .");
  };
  if (2 * std::ranges::count_if(sentences, is_tokenised) > std::ssize(sentences)) {
    log_warning(
        "the predictions seem to be tokenised already; papers score such text as "
        "--bleu_tokenizer none does");
  }
  return usual;
}

void warn_of_data(const Pipeline& pipeline, const ParallelText& text, Split split,
                  std::span<const SentencePair> pairs) {
  if (pipeline.tokenizer().tokens() != text.tokenizer()->tokens()) {
    log_warning(fmt::format(
        "{} has other subwords than the model, so it is not the data that the model was trained "
        "with; --input_h5 and --input_json name another",
        text.h5_file().string()));
  }
  if (split == Split::kTrain) return;
  std::set<std::vector<int32_t>> unseen;
  for (const SentencePair& pair : pairs) unseen.insert(text.tokenizer()->encode(pair.source));
  const size_t all = unseen.size();
  for (int64_t pair = 0; pair < text.size(Split::kTrain); ++pair)
    unseen.erase({text.source_tokens(pair).begin(), text.source_tokens(pair).end()});
  if (100 * (all - unseen.size()) <= all) return;
  log_warning(
      fmt::format("{} of these sentences are in the training text, which inflates the scores",
                  all - unseen.size()));
}

void write_translation_page(const SplitEval& request, const ScoreBasis& basis,
                            std::span<const SentencePair> pairs, const Evaluation& evaluation,
                            const TranslationScores& scores) {
  PageHead head{.title = request.title,
                .subtitle = to_string(basis),
                .figures = {scores.metrics.begin(), scores.metrics.end()},
                .findings = {"BLEU's signature is " + signature_of(scores, "BLEU")}};
  head.figures.emplace_back("loss", evaluation.loss.value());
  std::vector<Card> cards;
  cards.reserve(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    cards.push_back({.name = fmt::format("line {}", pairs[i].line),
                     .caption = evaluation.predictions[i].caption,
                     .references = {pairs[i].target},
                     .score = scores.chrf[i],
                     .prompt = pairs[i].source,
                     .metric = "chrF"});
  }
  make_folder(request.page.parent_path());
  write_gallery(request.page, head, cards, terms_of(TaskKind::kTranslate));
  log_info(fmt::format("sentences and translations: {}", request.page.string()));
}

}  // namespace

void score_translation_files(const TranslationFiles& files, bool json) {
  std::vector<Path> paths{files.predictions};
  paths.insert(paths.end(), files.references.begin(), files.references.end());
  std::vector<std::vector<std::string>> texts = read_aligned_lines(paths, files.encoding);
  std::vector<ScoredCaption> sentences(texts[0].size());
  if (sentences.empty()) throw Error(files.predictions + " has no lines to score");
  for (size_t line = 0; line < sentences.size(); ++line) {
    // What translate --json prints is taken for its translation.
    if (texts[0][line].starts_with("{\"")) {
      const auto object = nlohmann::json::parse(texts[0][line], nullptr, false);
      if (object.contains("translation") && object["translation"].is_string())
        texts[0][line] = object["translation"];
    }
    sentences[line].candidate = std::move(texts[0][line]);
    for (auto& references : std::span(texts).subspan(1))
      sentences[line].references.push_back(std::move(references[line]));
  }
  const TranslationScores scores = score_translations(
      sentences, choose_bleu_tokenizer(files.bleu_tokenizer, sentences), files.lowercase);
  json ? print_json(translation_json(scores)) : print_translation_scores(scores);
}

void eval_translator(Pipeline& pipeline, const SplitEval& request) {
  const ParallelText text(request.input_h5, request.input_json);
  const Split split =
      parse_split(request.split).value_or(text.size(Split::kTest) > 0 ? Split::kTest : Split::kVal);
  const std::vector<SentencePair> pairs = text.pairs(split, request.limit);
  if (pairs.empty()) {
    throw Error(fmt::format("{} has no {} pairs; choose another --split",
                            request.input_json.string(), to_string(split)));
  }
  warn_of_data(pipeline, text, split, pairs);
  const Evaluation evaluation =
      evaluate(pipeline, pairs, request.decoding, *make_progress_display());
  const ScoreBasis basis{to_string(split), std::ssize(pairs),
                         request.decoding.describe(pipeline.tokenizer()), text.tokenizer()->kind(),
                         TaskKind::kTranslate};
  const TranslationScores scores =
      score_translations(pairs, evaluation.predictions, basis.tokenizer);

  nlohmann::json output = translation_json(scores);
  output.update({{"model", request.title},
                 {"split", basis.split},
                 {"decoding", basis.decoding},
                 {"loss", evaluation.loss.value()}});
  for (size_t i = 0; i < pairs.size(); ++i) {
    const std::string& translation = evaluation.predictions[i].caption;
    output["predictions"].push_back({{"line", pairs[i].line}, {"translation", translation}});
  }
  const auto write_page = [&] {
    if (!request.page.empty()) write_translation_page(request, basis, pairs, evaluation, scores);
  };
  write_and_print(write_page, [&] {
    if (request.json) return print_json(output);
    print_line(fmt::format("{}\nloss {:.4f}", to_string(basis), evaluation.loss.value()));
    print_translation_scores(scores);
  });
}

}  // namespace limn::cli
