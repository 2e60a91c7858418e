#include "limn/models/caption_packing.h"

#include <algorithm>
#include <functional>

namespace limn {

PackedCaptions pack_captions(std::vector<BatchCaption> captions, int32_t boundary, int max_length,
                             const DeviceInfo& device) {
  const auto length_of = [](const BatchCaption& caption) { return std::ssize(caption.words); };
  std::ranges::stable_sort(captions, std::greater(), length_of);
  const int64_t count = std::ssize(captions);

  PackedCaptions packed;
  packed.step_rows.push_back(count);
  for (const BatchCaption& caption : captions) {
    packed.images.push_back(caption.image);
    packed.row_ids.push_back(ops::kNone - 1 - caption.id);
  }

  // At each position a caption reads the word before it and predicts the word at it.
  const int64_t last = device.pads_sequences ? max_length : length_of(captions.front());
  packed.caption_rows.resize(count * (last + 1), ops::kNone);
  for (int64_t position = 0; position <= last; ++position) {
    int64_t rows = 0;
    for (; rows < count && length_of(captions[rows]) >= position; ++rows) {
      const BatchCaption& caption = captions[rows];
      const int32_t end = caption.ends ? boundary : ops::kNone;
      packed.caption_rows[rows * (last + 1) + position] = std::ssize(packed.targets);
      packed.output_rows.push_back(std::ssize(packed.row_ids));
      packed.row_ids.push_back(int64_t{caption.id} * (max_length + 1) + position);
      packed.words.push_back(position > 0 ? caption.words[position - 1] : boundary);
      packed.output_ids.push_back(packed.row_ids.back());
      packed.output_words.push_back(packed.words.back());
      packed.output_images.push_back(caption.image);
      packed.output_captions.push_back(rows);
      packed.output_positions.push_back(position);
      packed.targets.push_back(position < length_of(caption) ? caption.words[position] : end);
      packed.weights.push_back(caption.weight);
    }
    if (device.pads_sequences) packed.words.insert(packed.words.end(), count - rows, ops::kNone);
    packed.row_ids.resize(count + packed.words.size(), ops::kNone);
    packed.step_rows.push_back(device.pads_sequences ? count : rows);
  }

  packed.tokens = std::ssize(packed.targets);
  packed.weights.resize(round_up(packed.tokens, device.tile));
  for (auto* column :
       {&packed.output_rows, &packed.output_ids, &packed.output_words, &packed.output_images,
        &packed.output_captions, &packed.output_positions, &packed.targets}) {
    column->resize(packed.weights.size(), ops::kNone);
  }
  return packed;
}

}  // namespace limn
