#include "limn/decoding/ctc.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace limn {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

double log_add(double a, double b) {
  const double larger = std::max(a, b);
  return larger == kImpossible ? larger : larger + std::log1p(std::exp(-std::abs(a - b)));
}

class PrefixSearch {
 public:
  explicit PrefixSearch(const SymbolScorer& scorer) : scorer_(scorer) {}

  void advance(std::span<const float> frame, int64_t beam_size) {
    // No language model makes up for a symbol that is this much less likely than the best.
    constexpr float kWidestMargin = 9;
    const float least = std::ranges::max(frame) - kWidestMargin;
    std::map<int32_t, Mass> next;
    for (const auto& [prefix, mass] : beam_) {
      next[prefix].blank = mass.total() + frame[0];
      const int32_t last = prefixes_[prefix].symbol;
      if (last != 0) next[prefix].symbol = log_add(next[prefix].symbol, mass.symbol + frame[last]);
      for (int32_t c = 1; c < std::ssize(frame); ++c) {
        const double before = c == last ? mass.blank : mass.total();
        if (!(frame[c] >= least) || before == kImpossible) continue;
        double& longer = next[extended(prefix, c)].symbol;
        longer = log_add(longer, before + frame[c]);
      }
    }
    beam_.assign(next.begin(), next.end());
    std::ranges::stable_sort(beam_, std::greater(), [&](const Entry& e) { return score_of(e); });
    beam_.resize(std::min<size_t>(beam_.size(), beam_size));
  }

  std::vector<int32_t> best() const {
    const auto final_score = [&](const Entry& entry) {
      return score_of(entry) + (scorer_ ? scorer_(symbols_of(entry.first), 0) : 0);
    };
    return symbols_of(std::ranges::max(beam_, {}, final_score).first);
  }

 private:
  struct Prefix {
    int32_t parent = 0;
    int32_t symbol = 0;
    double added = 0;  ///< By the scorer, for all its symbols.
  };
  /// Of a prefix's alignments that end in a blank, and in its last symbol.
  struct Mass {
    double blank = kImpossible;
    double symbol = kImpossible;

    double total() const { return log_add(blank, symbol); }
  };
  using Entry = std::pair<int32_t, Mass>;

  double score_of(const Entry& entry) const {
    return entry.second.total() + prefixes_[entry.first].added;
  }

  std::vector<int32_t> symbols_of(int32_t prefix) const {
    std::vector<int32_t> symbols;
    for (; prefix != 0; prefix = prefixes_[prefix].parent)
      symbols.push_back(prefixes_[prefix].symbol);
    std::ranges::reverse(symbols);
    return symbols;
  }

  int32_t extended(int32_t prefix, int32_t symbol) {
    const auto [child, is_new] = children_.try_emplace({prefix, symbol}, prefixes_.size());
    if (is_new) {
      const double added = scorer_ ? scorer_(symbols_of(prefix), symbol) : 0;
      prefixes_.push_back({prefix, symbol, prefixes_[prefix].added + added});
    }
    return child->second;
  }

  const SymbolScorer& scorer_;
  std::vector<Prefix> prefixes_{{}};
  std::map<std::pair<int32_t, int32_t>, int32_t> children_;
  std::vector<Entry> beam_{{0, {.blank = 0}}};
};

}  // namespace

int64_t least_frames(std::span<const int32_t> symbols) {
  int64_t frames = std::ssize(symbols);
  for (size_t i = 1; i < symbols.size(); ++i) frames += symbols[i] == symbols[i - 1] ? 1 : 0;
  return frames;
}

std::vector<int32_t> best_path(const Frames& frames) {
  std::vector<int32_t> symbols;
  int32_t before = 0;
  for (int64_t t = 0; t < frames.count; ++t) {
    const std::span<const float> frame = frames[t];
    const auto best = static_cast<int32_t>(std::ranges::max_element(frame) - frame.begin());
    if (best != 0 && best != before) symbols.push_back(best);
    before = best;
  }
  return symbols;
}

std::vector<int32_t> search_prefixes(const Frames& frames, int64_t beam_size,
                                     const SymbolScorer& scorer) {
  PrefixSearch search(scorer);
  for (int64_t t = 0; t < frames.count; ++t) search.advance(frames[t], beam_size);
  return search.best();
}

std::vector<Emission> place_symbols(const Frames& frames, std::span<const int32_t> symbols) {
  // The odd states are the symbols, and the even ones the blanks around them.
  const int64_t states = 2 * std::ssize(symbols) + 1;
  const auto class_of = [&](int64_t state) { return state % 2 == 0 ? 0 : symbols[state / 2]; };
  std::vector<double> scores(states, kImpossible);
  scores[0] = 0;
  std::vector<uint8_t> moves(frames.count * states);
  for (int64_t t = 0; t < frames.count; ++t) {
    for (int64_t state = states - 1; state >= 0; --state) {
      uint8_t move = state >= 1 && scores[state - 1] > scores[state] ? 1 : 0;
      if (state >= 2 && class_of(state) != class_of(state - 2) &&
          scores[state - 2] > scores[state - move])
        move = 2;
      moves[t * states + state] = move;
      scores[state] = scores[state - move] + frames[t][class_of(state)];
    }
  }

  std::vector<Emission> emissions(symbols.size());
  const auto count = static_cast<double>(frames.count);
  int64_t state = states > 1 && scores[states - 2] > scores[states - 1] ? states - 2 : states - 1;
  for (int64_t t = frames.count - 1; t >= 0; state -= moves[t * states + state], --t) {
    if (state % 2 == 0) continue;
    Emission& emission = emissions[state / 2];
    emission = {static_cast<double>(t) / count,
                std::max(emission.to, static_cast<double>(t + 1) / count),
                std::exp(double{frames[t][class_of(state)]})};
  }
  return emissions;
}

}  // namespace limn
