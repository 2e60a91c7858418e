#include "best_model.h"

#include <fmt/format.h>

#include <cmath>
#include <memory>

#include "limn/models/open_model.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/weights/base_model.h"

namespace limn {
namespace {

/// Null if the file is damaged, or some other model has been put in its place.
std::shared_ptr<const Checkpoint> open_best(const TrainingJob& job) {
  try {
    const ModelConfig& own = job.model.config();
    const std::shared_ptr<const Checkpoint> best =
        open_model({"resume", job.paths.best(), job.plan.settings.base_model}, job.progress);
    const bool is_of_this_run =
        (best->base ? best->base->hash() : "") == (own.base ? own.base->hash() : "") &&
        read_config(*best)->tokenizer->tokens() == own.tokenizer->tokens() &&
        conflicts_with(*best, own.values()).empty();
    return is_of_this_run ? best : nullptr;
  } catch (const Error& error) {
    log_warning(error.what());
    return nullptr;
  }
}

std::optional<double> score_again(const TrainingJob& job, const Validator& validator) {
  const std::shared_ptr<const Checkpoint> best = open_best(job);
  if (job.cluster.sum(best ? 0 : 1) > 0) return std::nullopt;
  load_weights(job.model, best);
  const std::optional<double> score = validator.score_current_weights();
  load_weights(job.model, job.plan.resumed);
  return score;
}

}  // namespace

void reconcile_best_model(const TrainingJob& job, const Validator& validator, RunState& state) {
  if (!job.plan.resumed || !validator.enabled() || !state.best_score) return;
  const bool has_file = job.cluster.gather(int{exists(job.paths.best())})[0] != 0;
  if (has_file && state.best_measure == validator.measure()) return;

  const double earlier = *state.best_score;
  state.best_score = has_file ? score_again(job, validator) : std::nullopt;
  state.best_measure = validator.measure();
  // The last weights have to be measured on this data too.
  state.val_loss_history.erase(state.iteration);
  state.val_metrics_history.erase(state.iteration);
  // The score from before training is of the other data.
  if (has_file && !state.first_predictions.empty()) state.val_metrics_history.erase(0);

  constexpr double kRounding = 1e-5;
  const bool same = state.best_score && std::abs(*state.best_score - earlier) < kRounding;
  if (!has_file || same || job.files == nullptr) return;
  log_warning(fmt::format(
      "validation has other examples, references, decoding or another metric than when {} was "
      "chosen, "
      "so the scores do not compare. That model is kept as {}{}",
      job.paths.best().string(), job.files->copy_best_aside().string(),
      state.best_score
          ? fmt::format(", and stays the best until another beats its new score, {:.4f}",
                        std::abs(*state.best_score))
          : ""));
}

}  // namespace limn
