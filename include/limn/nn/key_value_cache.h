#pragma once

#include <vector>

#include "limn/nn/tape.h"

namespace limn::nn {

/// What queries attend to.
struct KeyValues {
  Value both;          ///< Each row is a key and then its value.
  int64_t length = 0;  ///< The rows of each group.
  /// For a cache: the row at each position of each group, as `ops::AttentionInputs` has it.
  Tensor slots;
  Tensor lengths;  ///< If the groups are padded, int32: how many rows of each count.
};

/// The self-attention keys and values of the tokens that have been read so far. Its memory is
/// allocated once, and a token is written to a slot of its own and never moved. A table lists each
/// hypothesis's slots, so hypotheses share their prompt and any tokens that they have in common.
class KeyValueCache {
 public:
  struct Sizes {
    int64_t layers = 0;
    int64_t width = 0;
    int64_t hypotheses = 0;     ///< The batch size times the beam size.
    int64_t length = 0;         ///< The most tokens that one of them will add.
    int64_t prompt_tokens = 0;  ///< Of all the sources together.
    int64_t longest_prompt = 0;
  };

  KeyValueCache(Device& device, const Sizes& sizes);

  // Call one of these two before each pass through the layers.

  /// The pass reads all the prompts. `rows` is [sources, longest_prompt]: the pass's row at each
  /// position. A shorter prompt has kNone before its first.
  void begin_prompts(const std::vector<int32_t>& rows);
  /// The pass reads one token for each hypothesis.
  void begin_token(int64_t hypotheses);

  /// Stores the pass's keys and values for a layer, which may be strided. Returns all of that
  /// layer's.
  KeyValues append(int64_t layer, const Tensor& newest);

  /// Hypothesis i continues hypothesis `parents[i]`.
  void reorder(const Tensor& parents);

 private:
  void add_positions(const Tensor& slots);

  Device* device_;
  Sizes sizes_;
  Temporary memory_;   ///< [layers, slots x 2 x width]
  Temporary numbers_;  ///< int32: each slot's own number.
  Temporary table_;    ///< int32 [hypotheses, longest_prompt + length]
  Temporary spare_table_;
  int64_t live_ = 0;        ///< The table's rows that are in use.
  int64_t filled_ = 0;      ///< And its columns.
  int64_t first_slot_ = 0;  ///< Of the current pass.
  int64_t used_slots_ = 0;
};

}  // namespace limn::nn
