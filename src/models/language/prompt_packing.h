// Lays prompts and their answers out as the rows that a decoder-only model reads.
#pragma once

#include "limn/models/model.h"

namespace limn {

/// In a prompt, this stands for the next row of the encoder's output.
constexpr int32_t kImageRow = -2;

/// The tokens of several sequences, end to end.
struct TokenRows {
  std::vector<int32_t> tokens;      ///< kNone where a row comes from the encoder.
  std::vector<int32_t> image_rows;  ///< kNone where it does not.
  std::vector<int32_t> positions;
  std::vector<int32_t> sequences;      ///< The one whose keys the row attends to.
  int64_t length = 0;                  ///< Of the longest sequence.
  std::vector<int32_t> sequence_rows;  ///< [sequences, length]: the row at each position, or kNone.
};

struct Answer {
  std::vector<int32_t> prompt;
  TargetRow target;
};

struct PackedAnswers : TokenRows {
  std::vector<int32_t> places;       ///< Each row's place in `sequence_rows`, in its own sequence.
  std::vector<int32_t> lengths;      ///< Of each sequence.
  std::vector<int32_t> output_rows;  ///< The rows that predict a token.
  std::vector<int32_t> targets;
  std::vector<float> weights;
  int64_t target_count = 0;  ///< The output rows that are not padding.
};

/// For training. The answers about one source share the rows that their prompts begin with, so the
/// image is read once. Each source has `rows_per_source` rows of the encoder's output.
PackedAnswers pack_answers(std::span<const Answer> answers, int64_t rows_per_source, int32_t eos,
                           const DeviceInfo& device);

/// For decoding. The last token of each prompt is left for the search to feed, and the prompts are
/// aligned at their ends.
TokenRows pack_prompts(const Prompts& prompts);

}  // namespace limn
