#include "limn/decoding/search.h"

#include <algorithm>
#include <iterator>

#include "lattice.h"
#include "limn/nn/shaping.h"
#include "sampler.h"

namespace limn {
namespace {

/// Reading results back synchronises a GPU, so there the search tests for its end only this often.
constexpr int kTokensBetweenChecksOnGpu = 16;

/// How many hypotheses a beam holds at each position. It takes a few tokens to fill a wide beam.
std::vector<int64_t> beam_widths(const SearchOptions& options, int64_t choices) {
  std::vector<int64_t> widths{choices};
  while (std::ssize(widths) < options.max_length) {
    widths.push_back(std::min<int64_t>(widths.back() * choices, options.beam_size));
  }
  return widths;
}

Tensor flat(const Tensor& tensor) { return tensor.reshape({tensor.elements()}); }

/// Every model's state, and the tokens so far if the options need them, kept in the same order.
class LiveHypotheses {
 public:
  LiveHypotheses(nn::Device& device, const SearchProblem& problem, const DecodeLimits& limits)
      : tape_(device) {
    for (const StartDecoding& start : problem.models) states_.push_back(start(limits));
  }

  /// Returns each model's logits.
  std::vector<nn::Value> step(const Tensor& tokens) {
    std::vector<nn::Value> logits;
    logits.reserve(states_.size());
    for (const auto& state : states_) logits.push_back(state->step(tokens).logits);
    return logits;
  }

  void reorder(const Tensor& parents) {
    for (const auto& state : states_) state->reorder(parents);
    if (history_) history_ = reorder_rows(tape_.device(), history_, parents);
  }

  const nn::Value& history() const { return history_; }
  void add_to_history(const Tensor& tokens) {
    const nn::Value column({tokens.reshape({tokens.elements(), 1})});
    history_ = history_ ? nn::concat_columns(tape_, {history_, column}) : column;
  }

 private:
  nn::Tape tape_;
  std::vector<std::unique_ptr<DecoderState>> states_;
  nn::Value history_;
};

/// Each sample was searched as a beam of its own. This joins the samples of each source.
Hypotheses by_source(Hypotheses beams, int64_t beams_each) {
  Hypotheses sources(beams.size() / beams_each);
  for (size_t i = 0; i < beams.size(); ++i)
    std::ranges::move(beams[i], std::back_inserter(sources[i / beams_each]));
  return sources;
}

}  // namespace

nn::Value reorder_rows(nn::Device& device, const nn::Value& rows, const Tensor& parents) {
  nn::Value moved(device.temporary(rows.tensor().type, rows.shape().with(0, parents.elements())));
  device.run(ops::GatherRows{.table = rows.tensor(), .indices = parents, .out = moved.tensor()});
  return moved;
}

Hypotheses search(nn::Device& device, const SearchProblem& problem, const SearchOptions& options,
                  const SampleSeed& seed) {
  const int64_t beams_each = options.sample ? options.n_best : 1;
  const int64_t beams = problem.sources * beams_each;
  const int stride = device.info().is_gpu ? kTokensBetweenChecksOnGpu : 1;

  const Sampler sampler(device, problem.classes, options, seed.key, seed.first_source * beams_each,
                        beams);
  const std::vector<int64_t> widths = beam_widths(options, sampler.count());
  Lattice lattice(device, beams, widths, problem.eos,
                  {static_cast<size_t>(options.n_best / beams_each), options.length_penalty,
                   options.lookahead});
  LiveHypotheses live(device, problem, {beams * widths.back(), options.max_length});
  if (beams_each > 1) {
    std::vector<int32_t> sources(beams);
    for (int64_t i = 0; i < beams; ++i) sources[i] = static_cast<int32_t>(i / beams_each);
    live.reorder(device.upload(sources));
  }

  const Temporary starts = device.upload(std::vector(beams, problem.bos));
  Lattice::Level last{.words = starts};
  for (int position = 0;; ++position) {
    const Sampler::Choices choices =
        sampler.choose(live.step(flat(last.words)), live.history(), position);
    const Lattice::Level next = lattice.level(position);
    device.run(ops::ExtendBeams{.scores = last.scores,
                                .words = last.words,
                                .choices = choices.words,
                                .log_probs = choices.log_probs,
                                .next_scores = next.scores,
                                .next_words = next.words,
                                .parents = next.parents,
                                .end = problem.eos});
    const bool checks = (position + 1) % stride == 0 || position + 1 == options.max_length;
    if (checks && lattice.read_through(position))
      return by_source(lattice.best_captions(), beams_each);
    if (sampler.count() > 1) live.reorder(flat(next.parents));
    if (options.no_repeat_trigrams) live.add_to_history(next.words);
    last = next;
  }
}

}  // namespace limn
