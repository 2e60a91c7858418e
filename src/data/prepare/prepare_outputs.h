// Keeps prepro from replacing anything but an earlier prepared data set of limn's.
#pragma once

#include <span>

#include "limn/data/prepare.h"

namespace limn {

/// Throws unless the outputs name two different files.
void require_distinct_outputs(const PrepareSettings& settings);
/// Throws if an output exists and is an input, or is anything else that limn did not write.
void require_replaceable_outputs(const PrepareSettings& settings,
                                 std::span<const CaptionedImage> images);

}  // namespace limn
