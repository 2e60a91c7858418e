#include "checkpoint_manager.h"

#include <fmt/format.h>

#include "limn/process/log.h"
#include "limn/train/averaged_weights.h"
#include "run_json.h"

namespace limn {

CheckpointManager::CheckpointManager(const TrainingJob& job, const Trainer& trainer,
                                     RunState& state)
    : job_(job),
      trainer_(trainer),
      provenance_{job.plan.values(), job.plan.trained_on},
      state_(state) {
  if (job.plan.resumed) saved_at_ = state.iteration;
}

void CheckpointManager::move_earlier_run_aside() const {
  if (writes() && !job_.plan.resumed) job_.files->move_all_aside();
}

void CheckpointManager::save_scored(std::optional<double> score, const std::string& measure) {
  const bool best = !state_.best_score || score > state_.best_score;
  if (best) state_.best_score = score;
  state_.best_measure = measure;
  write(best);
}

/// The best model goes first: a run that dies between the two redoes the steps and finds it again.
void CheckpointManager::write(bool as_best) {
  const RunPaths& paths = job_.paths;
  if (as_best) state_.best_iteration = state_.iteration;
  if (as_best && !state_.first_predictions.empty())
    state_.best_predictions = state_.val_predictions;
  if (writes()) {
    if (as_best) {
      with_averaged_weights(trainer_.optimizers(),
                            [&] { save_model(paths.best(), job_.model, provenance_, state_); });
    }
    save_run(paths.last(), job_.model, provenance_, state_, trainer_.optimizers());
  }
  saved_at_ = state_.iteration;
  write_report();
  log_info(fmt::format("iteration {}: saved {}{}", state_.iteration, paths.last().string(),
                       as_best ? " and " + paths.best().string() : ""));
}

void CheckpointManager::write_report() const {
  if (!writes()) return;
  write_file_atomically(job_.paths.report(),
                        report_text(provenance_.settings, state_, job_.validation.basis()));
  job_.watcher.saved(state_);
}

std::string CheckpointManager::resume_hint() const {
  if (!saved_at_) return "Nothing had been saved yet";
  return fmt::format("The checkpoint of iteration {} is unharmed: ``resume`` goes on from it",
                     *saved_at_);
}

std::string CheckpointManager::recovery_hint() const {
  if (!saved_at_) return "Nothing was saved: start again";
  if (!is_current())
    return fmt::format("The last good checkpoint, of iteration {}, is kept: ``resume`` it",
                       *saved_at_);
  return fmt::format(
      "The last checkpoint has these very weights: leave out ``resume``, and ``start_from`` {} or "
      "an earlier model",
      shell_quoted(job_.paths.best()));
}

}  // namespace limn
