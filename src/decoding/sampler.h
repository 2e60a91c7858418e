#pragma once

#include <cstdint>
#include <vector>

#include "limn/decoding/search.h"

namespace limn {

/// Picks each hypothesis's candidates for the next token from the models' logits: the top k for a
/// beam, or one random draw.
class Sampler {
 public:
  /// Each is [hypotheses, count()].
  struct Choices {
    Temporary words;
    Temporary log_probs;
  };

  /// Sampling has one hypothesis for each of `beams`, which its draws count from `first_beam`.
  Sampler(nn::Device& device, int32_t classes, const SearchOptions& options, uint64_t key,
          int64_t first_beam, int64_t beams);

  /// A beam's best continuations are among the best `beam_size` of each of its hypotheses.
  int64_t count() const;
  /// `history` is each hypothesis's words, if the options need them.
  Choices choose(const std::vector<nn::Value>& logits, const nn::Value& history,
                 int position) const;
  /// Hypothesis i goes on with the random numbers of hypothesis `parents[i]`.
  void reorder(const Tensor& parents);

 private:
  bool truncates() const { return options_.sample && (options_.top_k > 0 || options_.top_p < 1); }
  Temporary allowed_log_probs(const std::vector<nn::Value>& logits, const nn::Value& history) const;

  nn::Device& device_;
  int32_t classes_;
  SearchOptions options_;
  Temporary key_;
  Temporary ids_;
};

}  // namespace limn
