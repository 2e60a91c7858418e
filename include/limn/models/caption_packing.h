// Lays a batch of captions out as the rows that a decoder reads and predicts.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "limn/backend/backend.h"

namespace limn {

struct BatchCaption {
  std::span<const int32_t> words;
  int32_t image = 0;  ///< The row of its image's vector.
  int32_t id = 0;     ///< Its place in the whole batch, which names its dropout masks.
  float weight = 1;   ///< Of each of its tokens in the gradient.
  bool ends = true;   ///< False for a sample that was cut off, and so never chose END.
};

/// Input rows are ordered by time step, longest caption first. Step 0 reads the images, step 1
/// reads START, and later steps read the words. Output rows are the ones that read a word that is
/// not padding. A column is a vector on the host, and a tensor on the device.
template <class Column>
struct CaptionRows {
  std::vector<int64_t> step_rows;
  Column images;   ///< For step 0's rows.
  Column words;    ///< For all later rows.
  Column row_ids;  ///< For all rows: the caption and the position, for dropout.

  Column output_rows;  ///< Which input row each output row is.
  Column output_ids;   ///< Its row id.

  // A decoder without recurrence works on the output rows alone.
  Column output_words;
  Column output_images;
  Column output_captions;
  Column output_positions;
  Column caption_rows;  ///< [captions, steps after the first]: the output row at each position.

  /// Calls `visit(own_column, other_column)` for each.
  template <class Other, class Visit>
  void pair_columns(const CaptionRows<Other>& other, const Visit& visit) {
    visit(images, other.images);
    visit(words, other.words);
    visit(row_ids, other.row_ids);
    visit(output_rows, other.output_rows);
    visit(output_ids, other.output_ids);
    visit(output_words, other.output_words);
    visit(output_images, other.output_images);
    visit(output_captions, other.output_captions);
    visit(output_positions, other.output_positions);
    visit(caption_rows, other.caption_rows);
  }
};

struct PackedCaptions : CaptionRows<std::vector<int32_t>> {
  std::vector<int32_t> targets;
  std::vector<float> weights;
  int64_t tokens = 0;  ///< Output rows that are not padding.
};

/// `boundary` is the index of START and END. Whether there is padding is up to the device.
PackedCaptions pack_captions(std::vector<BatchCaption> captions, int32_t boundary, int max_length,
                             const DeviceInfo& device);

}  // namespace limn
