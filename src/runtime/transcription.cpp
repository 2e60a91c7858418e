// The pipeline's way from pictures of lines to their symbols.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "limn/core/error.h"
#include "limn/core/parallel.h"
#include "limn/nn/line_layers.h"
#include "limn/runtime/pipeline.h"
#include "limn/runtime/transcript.h"
#include "limn/text/symbol_ngram.h"

namespace limn {
namespace {

std::vector<int32_t> find_symbols(const Frames& frames, const DecodeOptions& options) {
  if (!options.language_model)
    return options.beam_size == 1 ? best_path(frames) : search_prefixes(frames, options.beam_size);
  return search_prefixes(frames, options.beam_size, [&](auto prefix, int32_t next) {
    return options.language_model_weight * options.language_model->log_prob(prefix, next) +
           (next == 0 ? 0 : options.insertion_bonus);
  });
}

/// Leaves out the gaps that no transcript has: those at its ends, and one after another.
Pipeline::Result read_frames(const Frames& frames, const DecodeOptions& options,
                             const Tokenizer& alphabet) {
  const std::vector<int32_t> symbols = find_symbols(frames, options);
  const std::vector<Emission> emissions = place_symbols(frames, symbols);
  const int32_t gap = alphabet.find(kGap).value_or(0);
  Pipeline::Result result{.hypotheses = {{}}, .frames = frames.count};
  Hypothesis& best = result.hypotheses[0];
  for (size_t i = 0; i < symbols.size(); ++i) {
    if (symbols[i] == gap &&
        (best.tokens.empty() || i + 1 == symbols.size() || symbols[i + 1] == gap))
      continue;
    best.tokens.push_back(symbols[i]);
    best.log_prob += best.log_probs.emplace_back(std::log(emissions[i].probability));
    result.emissions.push_back(emissions[i]);
  }
  result.text = alphabet.decode(best.tokens);
  return result;
}

double mean_probability(std::span<const Emission> emissions) {
  double sum = 0;
  for (const Emission& emission : emissions) sum += emission.probability;
  return emissions.empty() ? 0 : sum / static_cast<double>(emissions.size());
}

Transcript transcript_of(const Pipeline::Result& result, const Alphabet& alphabet,
                         const LinePath& path) {
  const std::span<const int32_t> ids = result.hypotheses[0].tokens;
  const std::span<const Emission> emissions = result.emissions;
  Transcript transcript{{alphabet.text_of(ids), mean_probability(emissions)},
                        alphabet.names_of(ids)};
  // CTC marks a symbol at a point, so a word is taken to reach from one gap to the next.
  const auto middle = [&](size_t gap) { return (emissions[gap].from + emissions[gap].to) / 2; };
  for (size_t first = 0, end = 0; first < ids.size(); first = ++end) {
    while (end < ids.size() && alphabet.tokens()[ids[end]] != kGap) ++end;
    transcript.words.push_back(
        {alphabet.text_of(ids.subspan(first, end - first)),
         mean_probability(emissions.subspan(first, end - first)),
         path.box(first == 0 ? 0 : middle(first - 1), end == ids.size() ? 1 : middle(end))});
  }
  return transcript;
}

}  // namespace

DecodeOptions Pipeline::line_options(const FieldValues& given,
                                     std::shared_ptr<const SymbolNgram> language_model) const {
  require_task(TaskKind::kTranscribe);
  DecodeOptions options = default_options();
  if (language_model) options.beam_size = 16;
  assign(options.line_fields(), given);
  for (const char* name : {"language_model_weight", "insertion_bonus"}) {
    if (!language_model && given.contains(name))
      throw UsageError("``" + std::string(name) + "`` has no effect without a ``language_model``");
  }
  options.language_model = std::move(language_model);
  return options;
}

std::vector<Pipeline::Result> Pipeline::transcribe(std::span<const TextLine> lines,
                                                   const DecodeOptions& options,
                                                   const std::stop_token& stop) {
  require_task(TaskKind::kTranscribe);
  require_support(options);
  std::vector<Example> examples;
  for (const TextLine& line : lines)
    examples.push_back({.index = std::ssize(examples), .read_line = [&line] { return line; }});
  // Lines of one width end their time steps together, and the widest size the arena for the rest.
  std::ranges::stable_sort(examples, std::greater(), [&](const Example& example) {
    return static_cast<double>(lines[example.index].width) / lines[example.index].height;
  });
  const auto batch = [&](int64_t i) { return batch_of<Example>(examples, i, options.batch_size); };
  const int64_t batches = ceil_div(std::ssize(lines), options.batch_size);
  // A thread that collated beside the model would stall its many short parallel loops.
  constexpr int64_t kCollatedAtOnce = 16;
  std::vector<std::vector<Batch>> sources(kCollatedAtOnce);

  const nn::Device::StopScope stoppable(models_[0]->device(), stop);
  std::vector<Result> results(lines.size());
  for (int64_t i = 0; i < batches; ++i) {
    if (i % kCollatedAtOnce == 0) {
      parallel_for(std::min(kCollatedAtOnce, batches - i), threads_,
                   [&](int64_t ahead) { sources[ahead] = collate(batch(i + ahead)); });
    }
    std::vector<Result> found = decode(encode(sources[i % kCollatedAtOnce]), options);
    for (size_t row = 0; row < found.size(); ++row)
      results[batch(i)[row].index] = std::move(found[row]);
  }
  return results;
}

std::vector<Pipeline::Result> Pipeline::decode_frames(const Encoded& encoded,
                                                      const DecodeOptions& options) {
  nn::Device& device = models_[0]->device();
  const int32_t classes = tokenizer().size();
  const Tensor& logits = encoded.sequence.tensor();
  const Temporary on_device = nn::log_softmax(device, logits, classes);
  const std::vector<float> log_probs = device.backend().download<float>(on_device);
  const std::vector<int32_t> spans = device.backend().download<int32_t>(encoded.spans);
  std::vector<Result> results;
  for (int64_t line = 0; line < encoded.count; ++line) {
    const Frames frames{&log_probs[spans[2 * line] * logits.columns()], spans[2 * line + 1],
                        logits.columns(), classes};
    for (int64_t t = 0; t < frames.count; ++t) {
      if (std::isnan(frames[t][0]))
        throw Error(
            "this model's output is not finite: it has diverged, or overflows ``precision``");
    }
    results.push_back(read_frames(frames, options, tokenizer()));
  }
  return results;
}

std::vector<Transcript> transcribe_each(Pipeline& pipeline, std::span<const InputLine> lines,
                                        const DecodeOptions& options, const std::stop_token& stop) {
  std::vector<TextLine> pixels;
  for (const InputLine& line : lines) {
    if (line.error.empty()) pixels.push_back(line.pixels);
  }
  const std::vector<Pipeline::Result> results = pipeline.transcribe(pixels, options, stop);
  const auto& alphabet = dynamic_cast<const Alphabet&>(pipeline.tokenizer());
  std::vector<Transcript> transcripts;
  auto result = results.begin();
  for (const InputLine& line : lines)
    transcripts.push_back(line.error.empty() ? transcript_of(*result++, alphabet, line.path.value())
                                             : Transcript());
  return transcripts;
}

}  // namespace limn
