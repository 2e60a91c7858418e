#include "limn/eval/translation.h"

#include <algorithm>

#include "limn/process/interrupt.h"

namespace limn {
namespace {

/// The loss reads only the start of a sentence that is far longer than any in training, since the
/// memory would otherwise be planned for that one line.
std::vector<int32_t> tokens_for_loss(const Tokenizer& tokenizer, const std::string& text,
                                     int longest_trained) {
  std::vector<int32_t> tokens = tokenizer.encode(text);
  tokens.resize(std::min<size_t>(tokens.size(), std::max(256, longest_trained)));
  return tokens;
}

int64_t longer_side(const Example& example) {
  return std::max(std::ssize(example.source_tokens), std::ssize(example.targets[0].tokens));
}

/// A pass has as many rows as `batch_size` of the model's longest sentences, or one longer pair.
void measure_loss(Pipeline& pipeline, std::span<const SentencePair> pairs, int64_t batch_size,
                  Evaluation& evaluation) {
  std::vector<Example> examples;
  const int longest = pipeline.models()[0]->config().max_length;
  for (const SentencePair& pair : pairs) {
    examples.push_back(
        {.targets = {{tokens_for_loss(pipeline.tokenizer(), pair.target, longest)}},
         .source_tokens = tokens_for_loss(pipeline.tokenizer(), pair.source, longest)});
    evaluation.tokens += std::ssize(examples.back().targets[0].tokens) + 1;
  }
  std::ranges::stable_sort(examples, std::greater(), longer_side);
  const int64_t most_rows = batch_size * (longest + 1);
  double sum = 0;
  for (std::span<const Example> rest = examples; !rest.empty();) {
    throw_if_interrupted();
    const auto batch =
        batch_of(rest, 0, std::max<int64_t>(1, most_rows / (longer_side(rest[0]) + 1)));
    sum += pipeline.loss(pipeline.encode(pipeline.collate(batch)), target_rows(batch, 1));
    rest = rest.subspan(batch.size());
  }
  if (!pairs.empty()) evaluation.loss = sum / static_cast<double>(evaluation.tokens);
}

}  // namespace

DataSummary summarize(const ParallelText& text, int64_t validated) {
  size_t longest = 0;
  for (const SentencePair& pair : text.pairs(Split::kVal, validated)) {
    for (const std::string& side : {pair.source, pair.target})
      longest = std::max(longest, tokens_for_loss(*text.tokenizer(), side, text.longest()).size());
  }
  return {.max_length = text.longest(),
          .name = text.h5_file(),
          .task = TaskKind::kTranslate,
          .tokenizer = text.tokenizer(),
          .longest_validated = static_cast<int>(longest)};
}

Evaluation evaluate(Pipeline& pipeline, std::span<const SentencePair> pairs,
                    const DecodeOptions& options, Progress& progress) {
  constexpr int64_t kLinesAtOnce = 1024;
  pipeline.require_task(TaskKind::kTranslate);
  ProgressScope task(progress, {"evaluating", "sentences", std::ssize(pairs)});
  Evaluation evaluation;
  measure_loss(pipeline, pairs, options.batch_size, evaluation);
  for (int64_t index = 0; index < ceil_div(std::ssize(pairs), kLinesAtOnce); ++index) {
    throw_if_interrupted();
    std::vector<std::string> lines;
    for (const SentencePair& pair : batch_of(pairs, index, kLinesAtOnce))
      lines.push_back(pair.source);
    for (Pipeline::Result& result : pipeline.translate(lines, options)) {
      evaluation.predictions.push_back(
          {pairs[evaluation.predictions.size()].line, std::move(result.text)});
      evaluation.cut_captions += result.is_cut ? 1 : 0;
    }
    task.update(std::ssize(evaluation.predictions));
  }
  return evaluation;
}

TranslationScores score_translations(std::span<const SentencePair> pairs,
                                     std::span<const Prediction> predictions, TokenizerKind kind) {
  std::vector<ScoredCaption> sentences;
  sentences.reserve(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i)
    sentences.push_back({predictions[i].caption, {pairs[i].target}});
  return score_translations(sentences, usual_bleu_tokenizer(sentences, kind));
}

}  // namespace limn
