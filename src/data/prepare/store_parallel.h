#pragma once

#include <span>

#include "limn/data/prepare_parallel.h"
#include "limn/text/sentence_piece.h"

namespace limn {

struct TokenPair {
  std::vector<int32_t> source;
  std::vector<int32_t> target;
  int64_t line = 0;
};

/// Throws if an output is an input, or anything else that limn did not prepare.
void require_parallel_outputs(const ParallelSettings& settings);

/// Writes the two files. Of `splits`, it takes val and test.
void store_parallel(const ParallelSettings& settings, const SentencePieceTokenizer& tokenizer,
                    std::span<const TokenPair> train,
                    const std::map<Split, std::vector<SentencePair>>& splits);

}  // namespace limn
