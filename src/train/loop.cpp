#include "limn/train/loop.h"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <deque>

#include "best_model.h"
#include "checkpoint_manager.h"
#include "limn/core/file_watch.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/train/averaged_weights.h"
#include "limn/train/feature_extraction.h"
#include "limn/train/loader.h"
#include "limn/train/reward.h"
#include "limn/train/run_checkpoint.h"
#include "limn/train/self_critic.h"
#include "limn/train/trainer.h"
#include "step_times.h"
#include "validator.h"

namespace limn {
namespace {

/// NeuralTalk2's rule: a loss of this many times the first will not come back.
constexpr double kExplosion = 20;

class TrainingRun {
 public:
  explicit TrainingRun(const TrainingJob& job)
      : job_(job),
        settings_(job.plan.settings),
        resumed_(job.plan.resumed.get()),
        batching_(job.task.batching(settings_.step)),
        state_(resumed_ != nullptr ? read_run_state(*resumed_).value() : RunState()),
        schedule_(plan_schedule(settings_.schedule, state_, *batching_)),
        trainer_(job.model, job.plan.optimizer_rules(),
                 {settings_.step.seed, settings_.step.label_smoothing}, schedule_, job.all_reduce),
        validator_(job),
        checkpoints_(job, trainer_, state_) {
    if (resumed_ == nullptr) return;
    trainer_.start_optimizers(state_.iteration);
    load_optimizers(*resumed_, state_, trainer_.optimizers());
    trainer_.set_loss_scale(state_.loss_scale.value_or(LossScale()));
  }

  TrainingResult run() {
    try {
      return train();
    } catch (const DeviceError& error) {
      throw DeviceError(
          fmt::format("{}, {}. {}", failure_context(), error.what(), checkpoints_.resume_hint()));
    }
  }

 private:
  TrainingResult train() {
    const int64_t start = state_.iteration;
    const int64_t end = last_iteration();
    if (schedule_.self_critical_from < end && start < end)
      critic_.emplace(job_.model, settings_.step,
                      Reward(*job_.task.pictures(), job_.model.config().tokenizer.get()),
                      job_.cluster);
    activity_ = "validating";
    reconcile_best_model(job_, validator_, state_);
    if (start < end) open_cache();
    activity_ = "validating";
    validator_.try_one_batch(cache_at(start), state_);
    // An earlier run's files are moved only after every check that could fail at the start.
    job_.cluster.wait_for_all();
    checkpoints_.move_earlier_run_aside();
    job_.watcher.started(state_);
    try {
      job_.cluster.together([&] { add_external_scores(); });
      // A signal may have cut the validation short that was due here.
      const bool was_due = start > 0 && start % settings_.validation.save_checkpoint_every == 0;
      if (was_due && validator_.enabled() && !state_.val_loss_history.contains(start))
        validate_and_save();
      if (start == 0 && end > 0) validate_first();
      take_steps(start, end);
      const bool validated = state_.val_loss_history.contains(state_.iteration) &&
                             state_.best_measure == validator_.measure();
      if (!checkpoints_.is_current() || (validator_.enabled() && !validated)) validate_and_save();
    } catch (const Cancelled& stop) {
      throw Interrupted(signal_of(stop), save_and_stop());
    } catch (const FileChanged& change) {
      // The other ranks have not met the change, and would not join in a save.
      throw Error(fmt::format(
          "{}; {}. Put the same data back first. To replace such a file safely, move the new one "
          "over it",
          change.what(), job_.cluster.size() == 1 ? save_and_stop() : checkpoints_.resume_hint()));
    }
    return result_since(start);
  }

  /// Returns a message that says what was saved.
  std::string save_and_stop() {
    finish_steps(0);
    activity_ = "saving";
    if (!checkpoints_.is_current()) checkpoints_.save();
    job_.cluster.wait_for_all();
    return fmt::format("iteration {} is saved in {}, for ``resume``", state_.iteration,
                       job_.paths.last().string());
  }

  TrainingResult result_since(int64_t start) const {
    TrainingResult result{.iteration = state_.iteration,
                          .resumed_from = start,
                          .best_iteration = state_.best_iteration,
                          .examples_per_second = times_.per_second(&StepTimes::Work::examples),
                          .tokens_per_second = times_.per_second(&StepTimes::Work::tokens)};
    if (validator_.enabled()) result.val_loss = state_.val_loss_history.at(state_.iteration);
    if (state_.best_score) {
      result.best_metric = state_.best_measure.substr(0, state_.best_measure.find(' '));
      result.best_score = sign_of(result.best_metric) * *state_.best_score;
    }
    if (const auto first = state_.val_metrics_history.find(0);
        state_.iteration > 0 && first != state_.val_metrics_history.end() &&
        first->second.contains(result.best_metric)) {
      result.first_score = first->second.at(result.best_metric);
      if (sign_of(result.best_metric) * *result.first_score > state_.best_score)
        log_warning(
            "the model scored better before it was trained; compare the outputs on its page, and "
            "try a lower ``learning_rate`` or more data");
    }
    return result;
  }

  int64_t last_iteration() const {
    if (out_of_patience()) return state_.iteration;
    if (resumed_ != nullptr && schedule_.end <= state_.iteration) {
      const bool by_steps =
          settings_.schedule.max_iters >= 0 && settings_.schedule.max_iters <= state_.iteration;
      log_info(fmt::format("this run has reached its end; raise ``max_{}`` to go further",
                           by_steps ? "iters" : "epochs"));
    } else if (settings_.schedule.self_critical_after >= 0 &&
               schedule_.self_critical_from >= schedule_.end) {
      log_warning(
          "this run ends before self-critical training would begin; lower ``self_critical_after``, "
          "or raise ``max_epochs`` or ``max_iters``");
    }
    return std::max(schedule_.end, state_.iteration);
  }

  /// Whether early stopping applies, which is logged. Only scheduled validations count, so a
  /// resumed run stops at the same step.
  bool out_of_patience() const {
    const int64_t every = settings_.validation.save_checkpoint_every;
    if (settings_.validation.patience == 0 || state_.iteration % every != 0 ||
        !state_.val_loss_history.contains(state_.iteration))
      return false;
    const bool second_stage = schedule_.self_critical_from < schedule_.end;
    const int64_t since =
        std::max(state_.best_iteration, second_stage ? schedule_.self_critical_from : 0);
    if (state_.iteration / every - since / every < settings_.validation.patience) return false;
    log_info(
        fmt::format("iteration {}: stopping early, since the best model is still that of iteration "
                    "{}; a larger ``patience`` goes further",
                    state_.iteration, state_.best_iteration));
    return true;
  }

  void open_cache() {
    if (settings_.data.feature_cache.empty()) return;
    if (settings_.optimizer.fine_tunes_at(state_.iteration)) {
      return log_info("the feature cache is bypassed, since the CNN is being fine-tuned");
    }
    activity_ = "computing features";
    const Dataset& pictures = *job_.task.pictures();
    cache_ = fill_feature_cache(settings_.data.feature_cache, job_.model, pictures,
                                settings_.step.feature_batch_size(), job_.progress, job_.cluster);
    features_ = keep_on_device(*cache_, pictures, job_.model.device(), job_.plan.memory.spare());
    if (job_.model.config().values().contains("cnn_dropout"))
      log_info(
          "cached features come from the evaluation crop without dropout; ``cnn_dropout`` applies "
          "to them");
    if (const Augmentation wanted = parse_augmentation(settings_.data.augment);
        wanted.flip || wanted.distort) {
      log_warning(fmt::format("``augment`` {} has no effect while the features are cached",
                              settings_.data.augment));
    }
  }

  const FeatureCache* cache_at(int64_t iteration) const {
    return settings_.optimizer.fine_tunes_at(iteration) ? nullptr : cache_.get();
  }

  void take_steps(int64_t start, int64_t end) {
    const auto source = [this, start](int64_t step) {
      return ImageSource{cache_at(start + step), features_.tensor()};
    };
    Loader batches(job_.model, job_.task, settings_.step,
                   parse_augmentation(settings_.data.augment), {state_.images_seen, end - start},
                   source, job_.cluster);
    const int64_t depth = settings_.device.debug_sync ? 0 : trainer_.pipeline_depth();
    ProgressScope task(job_.progress,
                       {"training", "steps", end == kNever ? Progress::kUnknownTotal : end, start});
    for (int64_t started = start, position = state_.images_seen; started < end;) {
      job_.cluster.together(throw_if_interrupted);
      activity_ = "training";
      announce_stage(started);
      const auto began = std::chrono::steady_clock::now();
      newest_ = started;
      StepBatch batch = batches.next();
      times_.add_wait(std::chrono::steady_clock::now() - began);
      if (schedule_.is_self_critical(started)) {
        batch = critic_->roll_out(std::move(batch), started);
        rewards_.push_back(critic_->mean_reward());
      }
      batch.tokens_elsewhere = job_.cluster.sum(batch.token_count()) - batch.token_count();
      trainer_.start_step(batch, started++);
      const bool saves = started % settings_.validation.save_checkpoint_every == 0;
      const bool pauses = saves || started == end || started - start <= StepTimes::kWarmUp;
      finish_steps(pauses ? 0 : depth);
      const int64_t before = std::exchange(position, batching_->position_after(position, 1));
      times_.add(std::chrono::steady_clock::now() - began, trainer_.encoder_seconds(),
                 {position - before, batch.token_count() + batch.tokens_elsewhere});

      if (times_.steps() == 1)
        log_info(fmt::format("iteration {}: {} {:.4f}", start, figure_name(), figure_));
      if (times_.steps() == std::min(StepTimes::kWarmUp + 1, end - start)) suggest_cache();
      const double epochs = static_cast<double>(state_.images_seen) / job_.task.size(Split::kTrain);
      task.update(state_.iteration,
                  fmt::format("epoch {:.2f}, {} {:.3f}", epochs, figure_name(), figure_));
      job_.watcher.stepped(state_);
      if (saves || started == end)
        times_.log_waiting(state_.iteration, cache_at(newest_) != nullptr);
      if (saves) validate_and_save();
      // The leader decides, in case scoring has failed on some ranks alone.
      if (saves && started < end && job_.cluster.gather(int{out_of_patience()})[0] != 0) break;
    }
  }

  void announce_stage(int64_t iteration) const {
    if (iteration == settings_.optimizer.finetune_cnn_after) {
      log_info(fmt::format("iteration {}: fine-tuning the CNN from here on{}", iteration,
                           cache_ ? ", so the feature cache is bypassed" : ""));
    }
    if (iteration == schedule_.self_critical_from) {
      log_info(
          fmt::format("iteration {}: self-critical training from here on, with {} samples an image",
                      iteration, settings_.step.self_critical_samples));
    }
  }

  std::string_view figure_name() const { return state_.self_critical_from ? "reward" : "loss"; }

  void finish_steps(int64_t left_under_way) {
    while (trainer_.steps_under_way() > left_under_way) count(trainer_.finish_step());
  }

  /// Enters a step in the run's state, unless it shows that training has gone wrong.
  void count(const Trainer::Result& step) {
    // The loss of a model's own samples says nothing of how well it does.
    const bool sampled = schedule_.is_self_critical(state_.iteration);
    require_sound("loss", step.loss, sampled ? step.loss : state_.first_loss.value_or(step.loss));
    if (step.diverged()) diverge("the gradient is not finite (NaN or infinity)");
    if (step.overflowed) {
      log_info(fmt::format("iteration {}: skipped, since fp16 overflowed; the loss scale is now {}",
                           state_.iteration, step.loss_scale->scale));
    }
    state_.loss_scale = step.loss_scale;
    if (sampled) {
      state_.self_critical_from = schedule_.self_critical_from;
      figure_ = rewards_.front();
      rewards_.pop_front();
    } else {
      state_.self_critical_from.reset();
      state_.first_loss = state_.first_loss.value_or(step.loss);
      figure_ = step.loss;
    }
    if (settings_.output.losses_log_every > 0 &&
        state_.iteration % settings_.output.losses_log_every == 0) {
      (sampled ? state_.reward_history : state_.loss_history)[state_.iteration] = figure_;
    }
    ++state_.iteration;
    state_.images_seen = batching_->position_after(state_.images_seen, 1);
  }

  void require_sound(std::string_view name, double loss, double first) const {
    if (!std::isfinite(loss)) diverge(fmt::format("the {} is not finite (NaN or infinity)", name));
    if (loss > kExplosion * first) {
      diverge(fmt::format("the {} has exploded to {:.4g}, over {} times the first ({:.4g})", name,
                          loss, kExplosion, first));
    }
  }

  [[noreturn]] void diverge(const std::string& symptom) const {
    throw Error(fmt::format(
        "training diverged at iteration {}: {}. {} with a lower ``{}learning_rate``{}{}",
        state_.iteration, symptom, checkpoints_.recovery_hint(),
        schedule_.is_self_critical(state_.iteration) ? "self_critical_" : "",
        settings_.optimizer.fine_tunes_at(state_.iteration) ? " or ``cnn_learning_rate``" : "",
        job_.model.device().precision() == DType::kFloat16
            ? ", or with ``precision`` fp32, since fp16 can overflow"
            : ""));
  }

  /// A failure is noticed late, so it may belong to any step that was under way.
  std::string failure_context() const {
    const int64_t oldest = state_.iteration;
    return fmt::format("while {} at iteration {}{}", activity_, std::max(newest_, oldest),
                       oldest < newest_ ? fmt::format(" (or as early as {})", oldest) : "");
  }

  void suggest_cache() const {
    if (cache_ || settings_.optimizer.fine_tunes_at(state_.iteration - 1)) return;
    if (job_.model.device().info().is_gpu || job_.model.feature_extractor() == nullptr) return;
    log_info(times_.cache_advice(batching_->steps_until(0, 1)));
  }

  /// The first weights are never the best model: they are not what anybody ran training to get.
  void validate_first() {
    if (!settings_.validation.validate_first || !validator_.enabled() ||
        state_.val_loss_history.contains(0))
      return;
    activity_ = "validating";
    Evaluation evaluation = validator_.evaluate_all(cache_at(0));
    job_.cluster.together([&] { validator_.record(std::move(evaluation), state_); });
    state_.first_predictions = state_.val_predictions;
    job_.watcher.saved(state_);
  }

  void validate_and_save() {
    if (const std::string samples = critic_ ? critic_->take_summary() : ""; !samples.empty()) {
      log_info(fmt::format("iteration {}: {}", state_.iteration, samples));
    }
    activity_ = "saving";
    if (!validator_.enabled()) return checkpoints_.save();
    activity_ = "validating";
    // Cached features are still valid unless the last step fine-tuned the encoder.
    Evaluation evaluation;
    with_averaged_weights(trainer_.optimizers(), [&] {
      evaluation = validator_.evaluate_all(cache_at(state_.iteration - 1));
    });
    // An overfitted starting model has a tiny first loss, so the threshold for divergence is based
    // on at least the loss of uniform guessing.
    const double guessing = std::log(job_.model.config().tokenizer->size());
    require_sound("validation loss", evaluation.loss.value(),
                  std::max(guessing, state_.first_loss.value_or(0)));
    activity_ = "saving";
    job_.cluster.together([&] {
      checkpoints_.save_scored(validator_.record(std::move(evaluation), state_),
                               validator_.measure());
      add_external_scores();
    });
  }

  /// METEOR runs in another program, which may fail, so it waits until the checkpoint is saved. The
  /// next checkpoint has its score, and a run that resumes from this one computes it again.
  void add_external_scores() {
    if (checkpoints_.writes() && validator_.add_external_scores(state_))
      checkpoints_.write_report();
  }

  const TrainingJob& job_;
  const RunSettings& settings_;
  const Checkpoint* resumed_;
  std::unique_ptr<Batching> batching_;
  RunState state_;
  Schedule schedule_;
  Trainer trainer_;
  Validator validator_;
  CheckpointManager checkpoints_;
  std::unique_ptr<FeatureCache> cache_;
  Buffer features_;  ///< The cache's train rows, if the device has room for them.
  std::optional<SelfCritic> critic_;
  std::deque<double> rewards_;  ///< Of the self-critical steps that are under way.
  StepTimes times_;
  int64_t newest_ = 0;  ///< The last iteration that was started.
  double figure_ = 0;   ///< The loss or the reward of the last step that has finished.
  std::string_view activity_ = "starting";
};

}  // namespace

TrainingResult run_training(const TrainingJob& job) { return TrainingRun(job).run(); }

}  // namespace limn
