// Evaluates a line reader, for validation and for `limn eval`.
#pragma once

#include "limn/data/line_set.h"
#include "limn/eval/evaluation.h"
#include "limn/metrics/error_rates.h"
#include "limn/models/model_config.h"

namespace limn {

/// `validated` is how many val lines a run will validate on, or -1 for all.
DataSummary summarize(const LineSet& set, int64_t validated);

/// It refers to the set and the line. Its target leaves out any symbol that the alphabet lacks.
Example example_of(const LineSet& set, const PreparedLine& line, const Alphabet& alphabet);

/// The transcripts are those of `limn transcribe`, as the model's alphabet decodes them.
Evaluation evaluate(Pipeline& pipeline, const LineSet& set, std::span<const PreparedLine> lines,
                    const DecodeOptions& options, Progress& progress);

/// There must be a prediction for each line.
ErrorRates score_transcripts(std::span<const PreparedLine> lines,
                             std::span<const Prediction> predictions, const Alphabet& alphabet);

}  // namespace limn
