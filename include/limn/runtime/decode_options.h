#pragma once

#include <memory>
#include <string>

#include "limn/core/fields.h"
#include "limn/decoding/search.h"
#include "limn/text/tokenizer.h"

namespace limn {

class SymbolNgram;

struct DecodeOptions {
  int64_t beam_size = 2;  ///< It is raised to `n_best` if that is larger.
  int64_t n_best = 1;
  bool sample_max = true;
  double temperature = 1;
  int64_t top_k = 0;
  double top_p = 1;
  int64_t seed = 123;
  int64_t max_length = 0;  ///< 0 is the model's own limit.
  std::string prompt;      ///< If this is empty, it is the model's own.
  bool split_image = false;

  // A checkpoint keeps these three as its model's defaults.
  double length_penalty = 0;
  bool no_repeat_trigrams = false;
  bool no_unk = true;

  int64_t batch_size = 16;
  /// How many sources came before this call's. A sample depends only on the seed and its source's
  /// number, and so not on how the sources are split into calls and batches.
  int64_t first_source = 0;
  int64_t attention_maps = 0;  ///< The sources with lower numbers than this get attention maps.

  // For a line reader. With a language model, `beam_size` must be over 1.
  std::shared_ptr<const SymbolNgram> language_model;
  double language_model_weight = 0.5;
  double insertion_bonus = 1;

  /// What a line reader takes.
  Fields line_fields();
  Fields search_fields();
  Fields saved_fields();
  /// Both of those, and `batch_size`.
  Fields all_fields();

  /// Sets the fields that `given` names. Throws a UsageError if the values contradict each other.
  void change(const FieldValues& given);

  bool samples() const { return !sample_max || top_k > 0 || top_p < 1; }
  /// Throws if a value is out of its range.
  SearchOptions to_search(const Tokenizer& tokenizer, int length) const;
  /// "beam 3, no UNK"
  std::string describe(const Tokenizer& tokenizer) const;
};

}  // namespace limn
