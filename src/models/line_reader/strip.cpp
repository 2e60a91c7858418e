#include "strip.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "limn/decoding/ctc.h"

namespace limn {
namespace {

struct PlacedLine {
  Ink ink;
  int64_t frames = 0;
  int64_t first = 0;
  int64_t index = 0;  ///< In the whole step.

  /// An id must not depend on a line's place, or splitting a batch would change its masks.
  int32_t id_of(int64_t column) const { return static_cast<int32_t>((index << 18) + column); }
};

/// A line that is too narrow for its transcript is stretched until it fits.
Ink scaled_ink(const LineReaderConfig& config, const Example& example,
               const Augmentation& augmentation) {
  const TextLine line = example.read_line();
  const int64_t frames = example.targets.empty() ? 0 : least_frames(example.targets[0].tokens);
  const int64_t narrowest = std::max<int64_t>(1, frames * config.frame_width());
  const int64_t width =
      std::lrint(static_cast<double>(line.width * config.line_height) / line.height);
  if (!augmentation.distort) return to_ink(line, std::max(width, narrowest), config.line_height);
  Random random(augmentation.seed, "distort", example.position);
  return config.distorter(to_ink(line, std::max<int64_t>(1, width), config.line_height), narrowest,
                          std::max(narrowest, config.widest_line()), random);
}

/// The frames between two lines, which keep every convolution from reaching across.
int64_t gap_frames(const LineReaderConfig& config) {
  int64_t gap = 1;
  int64_t columns = config.frame_width();
  for (const LineReaderConfig::Block& block : config.blocks()) {
    gap = std::max(gap, ceil_div(block.kernel_size / 2, columns));
    columns /= block.pool_columns;
  }
  return gap;
}

/// If they are padded, every line has a row at every step.
void add_time_steps(Batch& batch, std::span<const PlacedLine> lines, int64_t frames, bool padded) {
  std::vector<const PlacedLine*> longest_first(lines.size());
  std::iota(longest_first.begin(), longest_first.end(), lines.data());
  std::ranges::stable_sort(longest_first, std::greater(), &PlacedLine::frames);
  std::vector<int64_t> starts{0};
  const int64_t longest = longest_first[0]->frames;
  for (int64_t t = 0; t < (padded ? padded_length(longest) : longest); ++t) {
    batch.host_values.push_back(std::ranges::count_if(
        lines, [&](const PlacedLine& line) { return padded || t < line.frames; }));
    starts.push_back(starts.back() + batch.host_values.back());
  }
  std::vector<int32_t> pack(starts.back(), ops::kNone);
  std::vector<int32_t> reverse = pack;
  std::vector<int32_t> unpack(frames, ops::kNone);
  for (int64_t rank = 0; rank < std::ssize(lines); ++rank) {
    const PlacedLine& line = *longest_first[rank];
    for (int64_t t = 0; t < line.frames; ++t) {
      const int64_t row = starts[t] + rank;
      pack[row] = static_cast<int32_t>(line.first + t);
      unpack[line.first + t] = static_cast<int32_t>(row);
      reverse[row] = static_cast<int32_t>(starts[line.frames - 1 - t] + rank);
    }
  }
  batch.add("pack", pack);
  batch.add("unpack", unpack);
  batch.add("reverse", reverse);
}

/// Gives each of the `parts` of each line's frames a value, and those of the gaps kNone.
template <class ValueOf>
std::vector<int32_t> over_frames(std::span<const PlacedLine> lines, int64_t frames, int64_t parts,
                                 const ValueOf& value_of) {
  std::vector<int32_t> values(frames * parts, ops::kNone);
  for (const PlacedLine& line : lines) {
    for (int64_t i = 0; i < line.frames * parts; ++i)
      values[line.first * parts + i] = static_cast<int32_t>(value_of(line, i));
  }
  return values;
}

void add_column_indices(Batch& batch, const LineReaderConfig& config,
                        std::span<const PlacedLine> lines, int64_t frames) {
  const std::vector<LineReaderConfig::Block> blocks = config.blocks();
  int64_t columns = config.frame_width();
  int64_t rows = config.line_height;
  for (int64_t i = 0;; ++i) {
    batch.add(fmt::format("inside{}", i),
              over_frames(lines, frames, columns, [&](const PlacedLine& line, int64_t column) {
                return line.first * columns + column;
              }));
    if (i == std::ssize(blocks)) return;
    // If all of a line's pixels have one id, they have one mask over the channels.
    const bool by_line = config.cnn_spatial_dropout;
    if (drops_before(config, i)) {
      batch.add(fmt::format("dropout_ids{}", i),
                over_frames(lines, frames, by_line ? columns * rows : columns,
                            [&](const PlacedLine& line, int64_t column) {
                              return line.id_of(by_line ? 0 : column);
                            }));
    }
    columns /= blocks[i].pool_columns;
    rows /= blocks[i].pool_rows;
  }
}

}  // namespace

bool drops_before(const LineReaderConfig& config, int64_t block) {
  return config.cnn_dropout > 0 && block + 1 >= config.cnn_dropout_from;
}

Batch lay_out_strip(const LineReaderConfig& config, std::span<const Example> examples,
                    const Augmentation& augmentation, const DeviceInfo& device) {
  const int64_t frame_width = config.frame_width();
  const int64_t gap = gap_frames(config);
  std::vector<PlacedLine> lines;
  std::vector<int32_t> spans;
  int64_t frames = 0;
  for (const Example& example : examples) {
    PlacedLine& line = lines.emplace_back(PlacedLine{scaled_ink(config, example, augmentation)});
    line.frames = ceil_div(line.ink.width, frame_width);
    line.first = std::exchange(frames, frames + line.frames + gap);
    line.index = example.batch_index;
    spans.insert(spans.end(),
                 {static_cast<int32_t>(line.first), static_cast<int32_t>(line.frames)});
  }
  // Each new shape costs a GPU a graph, and a CPU a plan for each convolution.
  constexpr int64_t kFramesMultiple = 32;
  frames = round_up(device.pads_sequences ? padded_length(frames) : frames, kFramesMultiple);

  Batch batch;
  const std::span<float> ink = batch.add<float>("ink", {frames * frame_width, config.line_height});
  for (const PlacedLine& line : lines)
    std::ranges::copy(line.ink.values, &ink[line.first * frame_width * config.line_height]);
  std::ranges::copy(spans, batch.add<int32_t>("spans", {std::ssize(lines), 2}).begin());
  batch.add("owners", over_frames(lines, frames, 1, [&](const PlacedLine& line, int64_t) {
              return &line - lines.data();
            }));
  batch.add("frame_ids", over_frames(lines, frames, 1, std::mem_fn(&PlacedLine::id_of)));
  if (config.rnn_type == "bgru") add_time_steps(batch, lines, frames, device.pads_sequences);
  add_column_indices(batch, config, lines, frames);
  return batch;
}

}  // namespace limn
