// Keeps prepro from replacing anything but an earlier prepared data set of limn's.
#pragma once

#include <span>

#include "limn/core/file.h"

namespace limn {

struct PreparedFiles {
  Path h5;
  Path json;
};

/// Throws unless the outputs name two different files.
void require_distinct_outputs(const PreparedFiles& files);
/// Throws if an output exists and is an input, or is anything else that limn did not write.
void require_replaceable_outputs(const PreparedFiles& files, std::span<const Path> inputs);

/// Everything that can be slow or fail comes before the first rename.
void commit_both(AtomicFile& first, AtomicFile& second);

}  // namespace limn
