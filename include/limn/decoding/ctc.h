// Turns the probabilities of a line's frames into its symbols. Class 0 is the blank.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace limn {

/// A line's log-probabilities, on the host.
struct Frames {
  const float* log_probs = nullptr;
  int64_t count = 0;
  int64_t stride = 0;
  int32_t classes = 0;

  std::span<const float> operator[](int64_t frame) const {
    return {log_probs + frame * stride, static_cast<size_t>(classes)};
  }
};

/// The fewest frames that can spell these symbols. Equal neighbours need a blank between them.
int64_t least_frames(std::span<const int32_t> symbols);

/// Takes each frame's likeliest class, merges repeats and drops blanks.
std::vector<int32_t> best_path(const Frames& frames);

/// What a beam adds to a prefix's score for its next symbol, or for its end if that is 0.
using SymbolScorer = std::function<double(std::span<const int32_t> prefix, int32_t next)>;
/// Prefix beam search (Hannun et al., 2014), which sums over each prefix's alignments.
std::vector<int32_t> search_prefixes(const Frames& frames, int64_t beam_size,
                                     const SymbolScorer& scorer = {});

struct Emission {
  double from = 0;  ///< With `to`, the symbol's frames as shares of the line.
  double to = 0;
  double probability = 0;  ///< At its first frame.
};
/// Places symbols, for which there must be enough frames, by their likeliest alignment.
std::vector<Emission> place_symbols(const Frames& frames, std::span<const int32_t> symbols);

}  // namespace limn
