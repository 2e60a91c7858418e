// A batch of lines, laid end to end as one picture whose rows are their columns. No convolution is
// spent on padding, and a frame's features lie together, by height and then by channel.
#pragma once

#include <span>

#include "config.h"

namespace limn {

/// The batch's arrays are:
///
/// - `ink`: [columns, height].
/// - `spans` and `owners`: as `ops::Strip` has them.
/// - `frame_ids`, and `dropout_ids<n>` for a convolution's input: these seed dropout.
/// - `inside<n>`: each column of that input, or of the last map, with kNone in the gaps.
/// - For a GRU, `pack` and `unpack` take frames to rows that are packed by time, and back.
///   `reverse` turns each line round within those rows, and `host_values` has each step's rows.
Batch lay_out_strip(const LineReaderConfig& config, std::span<const Example> examples,
                    const Augmentation& augmentation, const DeviceInfo& device);

/// Whether this convolution's input, counting from 0, has dropout.
bool drops_before(const LineReaderConfig& config, int64_t block);

}  // namespace limn
