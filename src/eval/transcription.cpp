#include "limn/eval/transcription.h"

#include <algorithm>

#include "limn/process/interrupt.h"

namespace limn {

DataSummary summarize(const LineSet& set, int64_t validated) {
  DataSummary summary{
      .name = set.h5_file(), .task = TaskKind::kTranscribe, .tokenizer = set.alphabet()};
  for (const auto lines : {set.lines(Split::kTrain), set.lines(Split::kVal, validated)}) {
    for (const PreparedLine& line : lines) {
      summary.max_length = std::max(summary.max_length, static_cast<int>(line.symbols.size()));
      summary.widest_line = std::max(summary.widest_line, line.shape());
      const std::vector<int32_t> ids = set.alphabet()->ids_of(line.symbols);
      const int64_t unknown = std::ssize(line.symbols) - std::ssize(ids);
      summary.most_frames = std::max(summary.most_frames, least_frames(ids) + 2 * unknown);
    }
  }
  for (const PreparedLine& line : set.lines(Split::kTrain))
    summary.train_hashes.push_back(line.hash);
  return summary;
}

Example example_of(const LineSet& set, const PreparedLine& line, const Alphabet& alphabet) {
  return {.targets = {{alphabet.ids_of(line.symbols)}},
          .read_line = [&set, &line] { return set.read(line); }};
}

Evaluation evaluate(Pipeline& pipeline, const LineSet& set, std::span<const PreparedLine> lines,
                    const DecodeOptions& options, Progress& progress) {
  pipeline.require_task(TaskKind::kTranscribe);
  ProgressScope task(progress, {"evaluating", "lines", std::ssize(lines)});
  Evaluation evaluation{.predictions = std::vector<Prediction>(lines.size())};
  std::vector<Example> examples;
  for (const PreparedLine& line : lines) {
    examples.push_back(example_of(set, line, dynamic_cast<const Alphabet&>(pipeline.tokenizer())));
    examples.back().index = &line - lines.data();
    evaluation.tokens += std::ssize(examples.back().targets[0].tokens) + 1;
  }
  std::ranges::stable_sort(examples, {}, [&](const Example& e) { return lines[e.index].shape(); });

  double loss = 0;
  for (int64_t i = 0; i < ceil_div(std::ssize(lines), options.batch_size); ++i) {
    throw_if_interrupted();
    const auto batch = batch_of<Example>(examples, i, options.batch_size);
    // A line is stretched to fit its transcript, which must not help to predict it.
    std::vector<Example> unseen(batch.begin(), batch.end());
    for (Example& example : unseen) example.targets.clear();
    std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(unseen));
    std::vector<Pipeline::Result> results = pipeline.decode(encoded, options);
    bool fits = true;
    for (size_t row = 0; row < batch.size(); ++row) {
      evaluation.predictions[batch[row].index] = {lines[batch[row].index].name,
                                                  std::move(results[row].text)};
      fits &= least_frames(batch[row].targets[0].tokens) <= results[row].frames;
    }
    if (!fits) encoded = pipeline.encode(pipeline.collate(batch));
    loss += pipeline.loss(encoded, target_rows(batch, 1));
    task.update(i * options.batch_size + std::ssize(batch));
  }
  if (!lines.empty()) evaluation.loss = loss / static_cast<double>(evaluation.tokens);
  return evaluation;
}

ErrorRates score_transcripts(std::span<const PreparedLine> lines,
                             std::span<const Prediction> predictions, const Alphabet& alphabet) {
  ErrorRates rates;
  for (size_t i = 0; i < lines.size(); ++i)
    rates.add(lines[i].symbols, alphabet.parse(predictions[i].caption));
  return rates;
}

}  // namespace limn
