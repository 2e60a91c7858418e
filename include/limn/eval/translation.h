// Evaluates a translator, for validation and for `limn eval`.
#pragma once

#include "limn/data/parallel_text.h"
#include "limn/eval/evaluation.h"
#include "limn/metrics/translation.h"
#include "limn/models/model_config.h"

namespace limn {

/// `validated` is how many val pairs a run will validate on, or -1 for all.
DataSummary summarize(const ParallelText& text, int64_t validated);

/// The translations are those of `limn translate`, and each has its line's number as its id.
Evaluation evaluate(Pipeline& pipeline, std::span<const SentencePair> pairs,
                    const DecodeOptions& options, Progress& progress);

/// There must be a prediction for each pair. BLEU's tokenizer follows from the references.
TranslationScores score_translations(std::span<const SentencePair> pairs,
                                     std::span<const Prediction> predictions, TokenizerKind kind);

}  // namespace limn
