// The pipeline's way from lines of text to their translations.
#include <algorithm>
#include <numeric>

#include "limn/core/error.h"
#include "limn/models/model_config.h"
#include "limn/runtime/pipeline.h"
#include "limn/text/sentence_piece.h"

namespace limn {
namespace {

/// Even a model that has seen only shorter sentences is given this many tokens at once.
constexpr int kShortestLimit = 32;

/// A line, or a part of a long one.
struct Segment {
  std::span<const int32_t> tokens;
  size_t line = 0;
  std::vector<Hypothesis> found;
};

/// A long line's n-th hypothesis is its parts' n-th ones, end to end.
void append_segment(const Segment& segment, Pipeline::Result& result) {
  result.is_cut |= !segment.found[0].ended();
  if (result.parts++ == 0) {
    result.hypotheses = segment.found;
    return;
  }
  result.hypotheses.resize(std::min(result.hypotheses.size(), segment.found.size()));
  for (size_t i = 0; i < result.hypotheses.size(); ++i) {
    Hypothesis& whole = result.hypotheses[i];
    const Hypothesis& part = segment.found[i];
    // The earlier part's EOS is no token of the whole, so the next token takes over its term.
    const double ending = whole.ended() ? whole.log_probs.back() : 0;
    const size_t joint = whole.tokens.size();
    whole.log_probs.resize(joint);
    whole.log_probs.insert(whole.log_probs.end(), part.log_probs.begin(), part.log_probs.end());
    whole.log_probs[joint] += ending;
    whole.tokens.insert(whole.tokens.end(), part.tokens.begin(), part.tokens.end());
    whole.log_prob += part.log_prob;
  }
}

}  // namespace

int64_t Pipeline::longest_translation(int64_t source_tokens) { return 3 * source_tokens + 10; }

std::vector<Pipeline::Result> Pipeline::translate(std::span<const std::string> lines,
                                                  const DecodeOptions& options,
                                                  const std::stop_token& stop) {
  require_task(TaskKind::kTranslate);
  require_support(options);
  if (options.samples()) throw UsageError("a translator searches with a beam, and does not sample");
  const nn::Device::StopScope stoppable(models_[0]->device(), stop);
  const int limit = std::max(kShortestLimit, models_[0]->config().max_length);
  std::vector<std::vector<int32_t>> tokens(lines.size());
  std::vector<Segment> segments;
  for (size_t line = 0; line < lines.size(); ++line) {
    tokens[line] = tokenizer().encode(lines[line]);
    for (const auto part : split_long_line(tokens[line], tokenizer(), limit))
      segments.push_back({part, line});
  }

  // Sentences of one length need little padding, and their searches end together.
  std::vector<Segment*> by_length(segments.size());
  std::iota(by_length.begin(), by_length.end(), segments.data());
  std::ranges::stable_sort(by_length, {}, [](const Segment* each) { return each->tokens.size(); });
  for (int64_t i = 0; i < ceil_div(std::ssize(by_length), options.batch_size); ++i) {
    const auto batch = batch_of<Segment*>(by_length, i, options.batch_size);
    std::vector<Example> examples;
    SearchOptions how = options.to_search(tokenizer(), 0);
    for (const Segment* segment : batch) {
      examples.push_back({.source_tokens = {segment->tokens.begin(), segment->tokens.end()}});
      how.max_lengths.push_back(static_cast<int>(
          options.max_length > 0 ? options.max_length
                                 : longest_translation(std::ssize(segment->tokens))));
    }
    how.max_length = how.max_lengths.back();
    Hypotheses found = run_search(encode(collate(examples)), how, {});
    for (size_t row = 0; row < batch.size(); ++row) batch[row]->found = std::move(found[row]);
  }

  std::vector<Result> results(lines.size(), {.hypotheses = {{}}});
  for (const Segment& segment : segments) append_segment(segment, results[segment.line]);
  for (Result& result : results) result.text = tokenizer().decode(result.hypotheses[0].tokens);
  return results;
}

}  // namespace limn
