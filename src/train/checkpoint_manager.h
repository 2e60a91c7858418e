#pragma once

#include <optional>
#include <string>

#include "limn/train/trainer.h"
#include "limn/train/training.h"

namespace limn {

/// Writes a run's checkpoints and its report, and knows what they hold. On all ranks but the leader
/// it only keeps count.
class CheckpointManager {
 public:
  CheckpointManager(const TrainingJob& job, const Trainer& trainer, RunState& state);

  bool writes() const { return job_.files != nullptr; }
  /// Whether the last checkpoint has the weights of now.
  bool is_current() const { return saved_at_ == state_.iteration; }

  void move_earlier_run_aside() const;
  /// Until a model has been scored, the latest counts as the best.
  void save() { write(!state_.best_score); }
  /// As the best too, if `score` is the highest so far.
  void save_scored(std::optional<double> score, const std::string& measure);
  void write_report() const;

  // For messages.
  std::string resume_hint() const;
  /// When the weights of now are of no use. It ends where "with a lower rate" can follow.
  std::string recovery_hint() const;

 private:
  void write(bool as_best);

  const TrainingJob& job_;
  const Trainer& trainer_;
  RunState& state_;
  std::optional<int64_t> saved_at_;
};

}  // namespace limn
