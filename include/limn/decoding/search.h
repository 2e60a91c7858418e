// Turns next-word probabilities into captions, for a batch of images at once.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "limn/models/decoder.h"

namespace limn {

struct Hypothesis {
  std::vector<int32_t> words;  ///< Without START and END.
  /// Includes END's, unless the caption was cut off at the longest length.
  double log_prob = 0;
  std::vector<double> log_probs;  ///< The terms of that sum.

  bool ended() const { return log_probs.size() > words.size(); }
};

struct SearchOptions {
  int max_length = 16;
  int beam_size = 1;
  bool sample = false;  ///< Wins over `beam_size`.
  float temperature = 1;
  int n_best = 1;             ///< Of the beam's captions, or independent samples.
  double length_penalty = 0;  ///< Captions are ranked by log_prob / tokens to this power.
  int top_k = 0;              ///< For sampling; 0 is all words.
  float top_p = 1;            ///< For sampling.
  bool no_repeat_trigrams = false;
  int32_t banned_word = ops::kNone;
};

/// "beam 3"
std::string to_string(const SearchOptions& options);

/// Names the random numbers of sampling, so that a caption does not depend on its batch.
struct Draws {
  uint64_t key = 0;
  int64_t first_image = 0;  ///< How many images came before this batch.
};

/// One of an ensemble, whose probabilities are averaged.
struct SearchMember {
  const Decoder* decoder;
  ImageVectors images;
};

/// Each image's captions: a beam's best first, samples as they were drawn. The last of the
/// `classes` is START and END. Greedy search and sampling are beams of one. Log-probabilities are
/// the model's own, whatever was banned or left out.
///
/// The hypotheses stay on the device, and the host only reads where they went.
std::vector<std::vector<Hypothesis>> search(nn::Device& device,
                                            std::span<const SearchMember> members, int32_t classes,
                                            const SearchOptions& options, const Draws& draws = {});

/// Where a decoder that reads the grid looks as it says each word of one caption an image:
/// [images][words][cells], averaged over its heads.
std::vector<std::vector<std::vector<float>>> follow_attention(
    nn::Device& device, const SearchMember& member, int32_t classes,
    const std::vector<std::span<const int32_t>>& captions);

}  // namespace limn
