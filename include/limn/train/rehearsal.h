#pragma once

#include <functional>
#include <string>

#include "limn/train/model.h"
#include "limn/train/trainer.h"

namespace limn {

/// The most captions for each image that validation takes at once; 0 without validation.
int64_t validation_captions(const Dataset& dataset, const TrainSettings& settings);

struct RehearsedStage {
  std::string name;  ///< "fine-tuning"
  const Trainer& trainer;
  bool finite;  ///< Whether its loss and gradients were.
};

/// Does once each thing that a run with these settings will do, on a made-up batch of the largest
/// shapes: computing features, a step of each kind, and validation. It changes the model's weights.
void rehearse_run(Model& model, const TrainSettings& settings, int64_t validation_captions,
                  const std::function<void(const RehearsedStage&)>& after_stage);

}  // namespace limn
