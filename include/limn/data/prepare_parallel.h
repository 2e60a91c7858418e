// Turns parallel text into the HDF5 and JSON files that `ParallelText` reads.
#pragma once

#include <map>
#include <optional>

#include "limn/data/caption_file.h"
#include "limn/data/text_lines.h"
#include "limn/text/tokenizer.h"

namespace limn {

/// Two files with a sentence on each line. Without a `target`, the `source` is a table.
struct ParallelFiles {
  Path source;
  Path target;
};

struct ParallelSettings {
  std::map<Split, ParallelFiles> files;
  PairColumns columns;
  std::string encoding;
  /// How many training pairs to hold out for a split that has no files. Below 1 it is a fraction.
  std::map<Split, double> hold_out;
  Path output_h5;
  Path output_json;

  TokenizerKind tokenizer = TokenizerKind::kWord;
  std::string sentencepiece_model;  ///< The contents of one. If this is empty, one is learnt.
  std::optional<int64_t> vocab_size;
  int64_t max_length = 256;
  double max_ratio = 3;
  bool strict = false;  ///< Fail if any pair would be left out.
  int64_t threads = 0;
};

struct ParallelSummary {
  std::map<Split, int64_t> splits;
  /// How many pairs were left out of training as "empty", "overlong", "lopsided" or "held_out".
  std::map<std::string, int64_t> left_out;
  int64_t also_in_train = 0;  ///< The val and test pairs whose source is in training too.
  int64_t vocab_size = 0;
  int64_t source_tokens = 0;
  int64_t target_tokens = 0;
  int64_t longest = 0;
};

/// Writes both files or, if it throws, neither. It replaces only files that limn prepared.
ParallelSummary prepare_parallel(const ParallelSettings& settings);

}  // namespace limn
