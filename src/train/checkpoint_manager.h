#pragma once

#include <optional>
#include <string>

#include "limn/train/loop.h"
#include "limn/train/run_checkpoint.h"
#include "limn/train/trainer.h"

namespace limn {

/// Writes a run's checkpoints and its report, and knows what they hold. On all ranks but the leader
/// it only keeps count.
class CheckpointManager {
 public:
  CheckpointManager(const TrainingJob& job, const Trainer& trainer, RunState& state);

  bool writes() const { return job_.files != nullptr; }
  /// Whether the last checkpoint has the current weights.
  bool is_current() const { return saved_at_ == state_.iteration; }

  void move_earlier_run_aside() const;
  /// Until a model has been scored, the latest counts as the best.
  void save() { write(!state_.best_score); }
  /// Saves the model as the best too, if `score` is the highest so far.
  void save_scored(std::optional<double> score, const std::string& measure);
  void write_report() const;

  /// Tells a user how to go on after a failure that has left the checkpoints sound.
  std::string resume_hint() const;
  /// The same after training has diverged. The caller appends "with a lower learning rate".
  std::string recovery_hint() const;

 private:
  void write(bool as_best);

  const TrainingJob& job_;
  const Trainer& trainer_;
  Provenance provenance_;
  RunState& state_;
  std::optional<int64_t> saved_at_;
};

}  // namespace limn
