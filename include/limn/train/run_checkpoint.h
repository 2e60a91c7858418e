// What a run adds to a model's checkpoint: its settings, its history and its optimisers' state.
#pragma once

#include <list>
#include <optional>

#include "limn/data/training_images.h"
#include "limn/models/model.h"
#include "limn/train/optimizer.h"
#include "limn/train/run_state.h"
#include "limn/weights/checkpoint.h"

namespace limn {

/// The settings and the training images that are saved with a model.
struct Provenance {
  FieldValues settings;
  TrainingImages trained_on;
};

// Both replace `path` atomically, and refuse weights that are not finite.
void save_model(const Path& path, const Model& model, const Provenance& provenance = {},
                const RunState& state = {});
void save_run(const Path& path, const Model& model, const Provenance& provenance,
              const RunState& state, const std::list<Optimizer>& optimizers);

/// Nothing for a checkpoint that has only a model.
std::optional<RunState> read_run_state(const Checkpoint& checkpoint);

/// Gives each optimiser its saved state, unless the kind of optimiser has been changed.
void load_optimizers(const Checkpoint& checkpoint, const RunState& state,
                     std::list<Optimizer>& optimizers);

}  // namespace limn
