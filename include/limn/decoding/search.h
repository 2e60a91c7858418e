// Turns next-token probabilities into sequences, for a batch of sources at once.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "limn/decoding/decoder_state.h"
#include "limn/nn/graph_cache.h"

namespace limn {

struct Hypothesis {
  std::vector<int32_t> tokens;  ///< Without BOS and EOS.
  /// Includes that of EOS, unless the sequence was cut off at the longest length.
  double log_prob = 0;
  std::vector<double> log_probs;  ///< The terms of that sum.

  bool ended() const { return log_probs.size() > tokens.size(); }
  /// What a beam ranks it by.
  double score(double length_penalty) const {
    return log_probs.empty() ? 0 : log_prob / std::pow(log_probs.size(), length_penalty);
  }
};

struct SearchOptions {
  int max_length = 16;
  int beam_size = 1;
  bool sample = false;  ///< Wins over `beam_size`.
  float temperature = 1;
  int n_best = 1;             ///< How many of the beam's sequences, or independent samples.
  double length_penalty = 0;  ///< Sequences are ranked by log_prob / length to this power.
  int top_k = 0;              ///< For sampling; 0 is all tokens.
  float top_p = 1;            ///< For sampling.
  bool no_repeat_trigrams = false;
  int32_t banned_token = ops::kNone;
  /// A length penalty lets a hypothesis gain by growing. If this is set, a source's search ends
  /// once none could win within this many more tokens. That saves time, and keeps long loops from
  /// winning.
  int lookahead = 0;
  /// If set, each source has its own limit, which is at most `max_length`. Not for sampling.
  std::vector<int> max_lengths;
};

/// Seeds sampling, so that a source's samples do not depend on its batch.
struct SampleSeed {
  uint64_t key = 0;
  int64_t first_source = 0;  ///< How many sources came before this batch.
};

struct SearchProblem {
  std::vector<StartDecoding> models;  ///< The probabilities of several are averaged.
  int64_t sources = 0;
  int32_t classes = 0;
  int32_t bos = 0;
  int32_t eos = 0;
  /// If set, keeps the steps of one search for the next. It must not outlive the models.
  nn::GraphCache* graphs = nullptr;
};

/// For each source, a beam's sequences with the best first, or samples in the order drawn.
using Hypotheses = std::vector<std::vector<Hypothesis>>;

/// Beam search, of which greedy decoding and sampling are the cases with a beam of one.
/// Log-probabilities are the model's own, whatever was banned or filtered out.
///
/// The hypotheses stay on the device, and the host reads back only their tokens and parents.
/// On a CPU, a source's hypotheses leave the batch once its search has ended.
Hypotheses search(nn::Device& device, const SearchProblem& problem, const SearchOptions& options,
                  const SampleSeed& seed = {});

/// Feeds the first model one sequence for each source, and returns where it attends before each
/// token, averaged over its heads: [sources][tokens][source positions].
std::vector<std::vector<std::vector<float>>> attention_along(
    nn::Device& device, const SearchProblem& problem,
    const std::vector<std::span<const int32_t>>& sequences);

}  // namespace limn
