// Lays a batch of captions out as the rows that a decoder reads and predicts.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "limn/models/model.h"
#include "limn/text/tokenizer.h"

namespace limn {

/// The input rows are ordered by time step, and within a step by length, longest caption first, as
/// in PyTorch's PackedSequence. Step 0 has a row for each caption's image, step 1 reads BOS, and
/// the later steps read the words. A GPU pads every step to the same number of rows.
///
/// The output rows are the input rows that predict a token: those after step 0 that are not
/// padding. A column is a vector on the host, and an int32 tensor on the device.
template <class Column>
struct CaptionRows {
  std::vector<int64_t> step_rows;  ///< How many input rows each step has. It never grows.
  Column images;                   ///< For each of step 0's rows, its image's row in the batch.
  Column words;                    ///< For each later row, the token that it reads.
  Column word_images;              ///< And its image's row in the batch.
  Column row_ids;                  ///< For every input row, the id that seeds its dropout.

  Column output_rows;  ///< Which input row each output row is.
  Column output_ids;   ///< Its row id.
  Column targets;      ///< The token that it should predict.

  // A decoder without recurrence works on the output rows alone.
  Column output_words;
  Column output_images;
  Column output_captions;
  Column output_positions;
  Column caption_rows;     ///< [captions, steps after the first]: the output row at each position.
  Column output_places;    ///< Each output row's place in `caption_rows`.
  Column caption_lengths;  ///< How many output rows each caption has.
};

struct PackedCaptions : CaptionRows<std::vector<int32_t>> {
  std::vector<float> weights;
  int64_t tokens = 0;  ///< The output rows that are not padding.
};
using CaptionTensors = CaptionRows<Tensor>;

/// The device decides whether there is padding.
PackedCaptions pack_captions(std::span<const TargetRow> targets, const SpecialTokens& special,
                             int max_length, const DeviceInfo& device);

Batch to_batch(const PackedCaptions& packed);
/// Finds the columns of such a batch on the device.
CaptionTensors caption_tensors(const DeviceBatch& batch);

}  // namespace limn
