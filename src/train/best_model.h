#pragma once

#include "limn/train/loop.h"
#include "validator.h"

namespace limn {

/// Makes a resumed run's best score comparable with the scores to come.
///
/// If the validation images, their captions or the metric have changed, the best model is scored
/// again, so that only a model which beats it on the same data replaces it. A copy is kept in any
/// case, since it was the best on the earlier data. Nothing may be saved if this throws, because
/// the model may then hold the best model's weights.
void reconcile_best_model(const TrainingJob& job, const Validator& validator, RunState& state);

}  // namespace limn
