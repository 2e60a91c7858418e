#pragma once

#include "limn/cluster/cluster.h"
#include "limn/train/run_settings.h"

namespace limn {

/// For a run that was given `captions`: prepares its data under names that start with `stem`, with
/// the pictures as `first_model` reads them, and returns the run with its `input_h5` and
/// `input_json`. Other runs are returned as they are.
ChosenRun with_prepared_data(ChosenRun run, const Path& stem, const Checkpoint* first_model,
                             Progress& progress, const Cluster& cluster = Cluster::alone());

}  // namespace limn
