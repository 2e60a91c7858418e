#include "limn/models/caption_packing.h"

#include <algorithm>
#include <functional>

namespace limn {

namespace {

/// Calls `visit(name, column)` for each column.
void for_each_column(auto& rows, const auto& visit) {
  visit("images", rows.images);
  visit("words", rows.words);
  visit("word_images", rows.word_images);
  visit("row_ids", rows.row_ids);
  visit("output_rows", rows.output_rows);
  visit("output_ids", rows.output_ids);
  visit("targets", rows.targets);
  visit("output_words", rows.output_words);
  visit("output_images", rows.output_images);
  visit("output_captions", rows.output_captions);
  visit("output_positions", rows.output_positions);
  visit("caption_rows", rows.caption_rows);
  visit("output_places", rows.output_places);
  visit("caption_lengths", rows.caption_lengths);
}

}  // namespace

PackedCaptions pack_captions(std::span<const TargetRow> targets, const SpecialTokens& special,
                             int max_length, const DeviceInfo& device) {
  const auto length_of = [](const TargetRow& caption) { return std::ssize(caption.tokens); };
  std::vector<TargetRow> captions(targets.begin(), targets.end());
  std::ranges::stable_sort(captions, std::greater(), length_of);
  // A model may be evaluated on longer captions than it was trained on.
  max_length = std::max<int>(max_length, length_of(captions.front()));
  const int64_t count = std::ssize(captions);

  PackedCaptions packed;
  packed.step_rows.push_back(count);
  for (const TargetRow& caption : captions) {
    packed.images.push_back(caption.source);
    packed.caption_lengths.push_back(length_of(caption) + 1);
    packed.row_ids.push_back(ops::kNone - 1 - caption.id);
  }

  // At each position a caption reads the word before it and predicts the word at it.
  const int64_t last = device.pads_sequences ? max_length : length_of(captions.front());
  packed.caption_rows.resize(count * (last + 1), ops::kNone);
  for (int64_t position = 0; position <= last; ++position) {
    int64_t rows = 0;
    for (; rows < count && length_of(captions[rows]) >= position; ++rows) {
      const TargetRow& caption = captions[rows];
      const int32_t end = caption.ended ? special.eos : ops::kNone;
      packed.caption_rows[rows * (last + 1) + position] = std::ssize(packed.targets);
      packed.output_places.push_back(rows * (last + 1) + position);
      packed.word_images.push_back(caption.source);
      packed.output_rows.push_back(std::ssize(packed.row_ids));
      packed.row_ids.push_back(int64_t{caption.id} * (max_length + 1) + position);
      packed.words.push_back(position > 0 ? caption.tokens[position - 1] : special.bos);
      packed.output_ids.push_back(packed.row_ids.back());
      packed.output_words.push_back(packed.words.back());
      packed.output_images.push_back(caption.source);
      packed.output_captions.push_back(rows);
      packed.output_positions.push_back(position);
      packed.targets.push_back(position < length_of(caption) ? caption.tokens[position] : end);
      packed.weights.push_back(caption.weight);
    }
    if (device.pads_sequences) packed.words.insert(packed.words.end(), count - rows, ops::kNone);
    packed.word_images.resize(packed.words.size(), ops::kNone);
    packed.row_ids.resize(count + packed.words.size(), ops::kNone);
    packed.step_rows.push_back(device.pads_sequences ? count : rows);
  }

  packed.tokens = std::ssize(packed.targets);
  packed.weights.resize(round_up(packed.tokens, device.tile));
  for (auto* column : {&packed.output_rows, &packed.output_ids, &packed.output_words,
                       &packed.output_images, &packed.output_captions, &packed.output_positions,
                       &packed.output_places, &packed.targets}) {
    column->resize(packed.weights.size(), ops::kNone);
  }
  return packed;
}

Batch to_batch(const PackedCaptions& packed) {
  Batch batch;
  for_each_column(packed, [&](const char* name, const auto& column) { batch.add(name, column); });
  batch.host_values = packed.step_rows;
  batch.loss_weights = packed.weights;
  batch.tokens = packed.tokens;
  return batch;
}

CaptionTensors caption_tensors(const DeviceBatch& batch) {
  CaptionTensors captions{.step_rows = batch.host_values()};
  for_each_column(captions, [&](const char* name, Tensor& column) { column = batch[name]; });
  return captions;
}

}  // namespace limn
