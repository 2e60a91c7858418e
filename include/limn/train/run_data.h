#pragma once

#include "limn/train/run_settings.h"

namespace limn {

/// For a run that was given `captions`: writes its `input_h5` and `input_json`, with the pictures
/// as `first_model` reads them. A resumed run keeps those files unless what they came from has
/// changed.
void prepare_run_data(const ChosenRun& run, const Checkpoint* first_model, Progress& progress);

}  // namespace limn
