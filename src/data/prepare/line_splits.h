#pragma once

#include "limn/data/prepare.h"
#include "limn/data/transcripts.h"
#include "skip_list.h"

namespace limn {

/// Gives a split to each line that has none, except those that a train list leaves out. A list may
/// name lines or whole pages, and a path in it becomes its line's picture.
void split_lines(std::vector<TranscribedLine>& lines, const PrepareSettings& settings,
                 SkipList& skipped);

}  // namespace limn
