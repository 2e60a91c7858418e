// Checks of a data set that has opened, and of where a run will write.
#pragma once

#include "limn/data/dataset.h"
#include "limn/doctor/check.h"
#include "limn/train/memory_plan.h"
#include "limn/train/run_files.h"

namespace limn::doctor {

/// That no id or file is in two splits, or twice in one.
Check check_splits(const Dataset& dataset);
Check check_unknown_words(const Dataset& dataset);
Check check_references(const Dataset& dataset, const ValidationSettings& settings);
/// Reads a sample from all through the file.
Check check_images(const Dataset& dataset);

Check check_output(const RunPaths& paths, const MemoryPlan& plan, bool resuming);
Check check_feature_cache(const Path& file, const Dataset& dataset, size_t bytes_each);

}  // namespace limn::doctor
