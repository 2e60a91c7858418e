// The unit of data that a data set gives and a model takes. It is raw, and belongs to neither.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <string>
#include "limn/core/tensor.h"

namespace limn {

/// A sequence that the model should produce, without its BOS and EOS tokens.
struct Target {
  std::vector<int32_t> tokens;
  float weight = 1;    ///< Scales its gradient. In self-critical training this is the advantage.
  bool ended = true;   ///< False for a sample that was cut off before it chose EOS.
  std::string prompt;  ///< What it answers. If this is empty, it answers the model's own prompt.
};

/// A picture of one line of text, with white paper.
struct TextLine {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> grey;  ///< [height, width]
};

/// A source and its targets. The source is read on demand, so that a model can have it written
/// straight into a batch.
struct Example {
  /// Fills [3, image_size, image_size] bytes.
  std::function<void(std::span<uint8_t>)> read_pixels;
  int image_size = 0;
  /// If set, this gives the frozen encoder's cached output, which is used in place of the pixels.
  std::function<void(std::span<float>)> read_features;
  /// If set, the cached features are already on the device, in row `feature_row` of this table.
  Tensor feature_table;
  int32_t feature_row = 0;

  std::vector<Target> targets;

  int64_t index = 0;  ///< Its row in the data set.
  /// Its index in the whole batch of all ranks, which seeds its dropout masks and its samples.
  int64_t batch_index = 0;
  int64_t position = 0;   ///< Its place in the training stream, which seeds its augmentation.
  bool may_flip = false;  ///< Whether its targets are also true of its mirror image.

  std::string prompt;  ///< What decoding should answer, if not the model's own prompt.
  /// Parts of the picture in more detail, row by row. Each is read as `read_pixels` is.
  std::vector<std::function<void(std::span<uint8_t>)>> tiles;
  int tile_columns = 0;

  std::vector<int32_t> source_tokens;  ///< For a model that reads text, without BOS and EOS.
  /// What it takes of `batch_size`. In a batch by tokens, this is the batch's padded length.
  int64_t cost = 1;

  std::function<TextLine()> read_line;  ///< For a model that reads lines of text.
};

/// Rounds a sequence's length up by less than a quarter, so that a GPU meets few shapes.
constexpr int64_t padded_length(int64_t length) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)));
  return round_up(length, std::max<int64_t>(2, octave / 4));
}

/// Batch number `index` of a list. The last may be short.
template <class T>
std::span<const T> batch_of(std::span<const T> all, int64_t index, int64_t batch_size) {
  const std::span<const T> rest = all.subspan(index * batch_size);
  return rest.first(std::min(batch_size, std::ssize(rest)));
}

}  // namespace limn
