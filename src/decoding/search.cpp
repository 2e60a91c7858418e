#include "limn/decoding/search.h"
#include "limn/core/hash.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>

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

/// Every model's state, each hypothesis's source, and the tokens so far if the options need them,
/// kept in the same order.
class LiveHypotheses {
 public:
  LiveHypotheses(nn::Device& device, const SearchProblem& problem, const DecodeLimits& limits)
      : tape_(device), sources_(upload_range(device, problem.sources)) {
    for (const StartDecoding& start : problem.models) states_.push_back(start(limits));
  }

  /// Returns each model's logits.
  std::vector<nn::Value> step(const Tensor& tokens) {
    std::vector<nn::Value> logits;
    logits.reserve(states_.size());
    for (const auto& state : states_) logits.push_back(state->step({tokens, sources_}).logits);
    return logits;
  }

  void reorder(const Tensor& parents) {
    for (const auto& state : states_) state->reorder(parents);
    sources_ = reorder_indices(tape_.device(), sources_, parents);
    if (history_) history_ = reorder_rows(tape_.device(), history_, parents);
  }

  const nn::Value& history() const { return history_; }
  void add_to_history(const Temporary& tokens) {
    const nn::Value column({tokens.reshape({tokens.elements(), 1}), tokens.lease});
    history_ = history_ ? nn::concat_columns(tape_, {history_, column}) : column;
  }

 private:
  nn::Tape tape_;
  Temporary sources_;
  std::vector<std::unique_ptr<DecoderState>> states_;
  nn::Value history_;
};

/// The lattice has rows for every beam, but the models may be given only those of open beams.
class Search {
 public:
  Search(nn::Device& device, const SearchProblem& problem, const SearchOptions& options,
         const SampleSeed& seed)
      : device_(device),
        options_(options),
        eos_(problem.eos),
        beams_(problem.sources * beams_each()),
        sampler_(device, problem.classes, options, seed.key, seed.first_source * beams_each(),
                 beams_),
        widths_(beam_widths(options, sampler_.count())),
        lattice_(device, beams_, widths_, eos_,
                 {static_cast<size_t>(options.n_best / beams_each()), options.length_penalty,
                  options.lookahead, options.max_lengths}),
        live_(device, problem, {beams_ * widths_.back(), options.max_length}),
        starts_(device.upload(std::vector(beams_, problem.bos))) {
    if (beams_each() == 1) return;
    std::vector<int32_t> sources(beams_);
    for (int64_t i = 0; i < beams_; ++i) sources[i] = static_cast<int32_t>(i / beams_each());
    live_.reorder(device.upload(sources));
  }

  int64_t beams_each() const { return options_.sample ? options_.n_best : 1; }
  Lattice& lattice() { return lattice_; }

  /// Fills the lattice's level at this position.
  void extend(int position) {
    const Lattice::Level last =
        position > 0 ? lattice_.level(position - 1) : Lattice::Level{.words = starts_};
    const Temporary tokens = position > 0 ? continue_from(last) : starts_;
    Sampler::Choices choices = sampler_.choose(live_.step(tokens), live_.history(), position);
    if (places_) {
      for (Temporary* part : {&choices.words, &choices.log_probs})
        *part = reorder_rows(device_, nn::Value(*part), places_).tensor();
    }
    const Lattice::Level next = lattice_.level(position);
    device_.run(ops::ExtendBeams{.scores = last.scores,
                                 .words = last.words,
                                 .choices = choices.words,
                                 .log_probs = choices.log_probs,
                                 .next_scores = next.scores,
                                 .next_words = next.words,
                                 .parents = next.parents,
                                 .end = eos_});
  }

 private:
  /// Makes the live hypotheses those of this level, and returns their last words.
  Temporary continue_from(const Lattice::Level& level) {
    Temporary words{flat(level.words)};
    if (const std::vector<int32_t> open = open_rows(level.words.columns());
        std::ssize(open) < words.elements()) {
      const Temporary rows = device_.upload(open);
      Temporary parents = reorder_indices(device_, flat(level.parents), rows);
      if (places_) parents = reorder_indices(device_, places_, parents);
      live_.reorder(parents);
      sampler_.reorder(parents);
      std::vector<int32_t> places(words.elements(), ops::kNone);
      for (int32_t i = 0; i < std::ssize(open); ++i) places[open[i]] = i;
      places_ = device_.upload(places);
      words = reorder_indices(device_, words, rows);
    } else if (sampler_.count() > 1) {
      live_.reorder(flat(level.parents));
    }
    if (options_.no_repeat_trigrams) live_.add_to_history(words);
    return words;
  }

  /// A GPU keeps every row, so that the shapes of one search are those of the next.
  std::vector<int32_t> open_rows(int64_t width) const {
    std::vector<int32_t> rows;
    for (int32_t row = 0; row < beams_ * width; ++row) {
      if (device_.info().pads_sequences || !lattice_.is_closed(row / width)) rows.push_back(row);
    }
    return rows;
  }

  nn::Device& device_;
  const SearchOptions& options_;
  int32_t eos_;
  int64_t beams_;
  Sampler sampler_;
  std::vector<int64_t> widths_;
  Lattice lattice_;
  LiveHypotheses live_;
  Temporary starts_;
  /// Once a beam has closed: for each row of the last level, its live hypothesis or kNone.
  Temporary places_;
};

/// Hashes all that the ops of a search's steps depend on, besides their tensors.
uint64_t hash_of(const SearchOptions& o, int first_position) {
  const std::array<double, 6> values{o.temperature,
                                     o.top_p,
                                     static_cast<double>(o.top_k),
                                     static_cast<double>(o.banned_token),
                                     static_cast<double>(o.max_length),
                                     static_cast<double>(first_position)};
  return hash_bytes(std::as_bytes(std::span(values)));
}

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

Temporary reorder_indices(nn::Device& device, const Tensor& indices, const Tensor& parents) {
  const nn::Value column({indices.reshape({indices.elements(), 1})});
  const Temporary moved = reorder_rows(device, column, parents).tensor();
  return {flat(moved), moved.lease};
}

Temporary upload_range(nn::Device& device, int64_t count) {
  std::vector<int32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return device.upload(indices);
}

Hypotheses search(nn::Device& device, const SearchProblem& problem, const SearchOptions& options,
                  const SampleSeed& seed) {
  const int stride = device.info().is_gpu ? kTokensBetweenChecksOnGpu : 1;
  Search beams(device, problem, options, seed);
  for (int first = 0;; first += stride) {
    const int end = std::min(first + stride, options.max_length);
    const auto extend = [&] {
      for (int position = first; position < end; ++position) beams.extend(position);
    };
    if (problem.graphs != nullptr) {
      problem.graphs->replay_ops_of(hash_of(options, first), extend);
    } else {
      extend();
    }
    if (beams.lattice().read_through(end - 1))
      return by_source(beams.lattice().best_captions(), beams.beams_each());
  }
}

}  // namespace limn
