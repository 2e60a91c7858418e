#include "limn/train/run_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/eval/held_out.h"
#include "limn/models/registry.h"
#include "limn/process/log.h"
#include "limn/train/schedule.h"

namespace limn {
namespace {

void require_consistent(const RunSettings& settings) {
  parse_augmentation(settings.data.augment);
  const ScheduleSettings& schedule = settings.schedule;
  if (schedule.cosine_decay && schedule.max_iters < 0 && schedule.max_epochs < 0) {
    throw UsageError(
        "``cosine_decay`` needs an end to fall towards: give ``max_epochs`` or ``max_iters``");
  }
  std::vector<std::string_view> decays;
  if (schedule.cosine_decay) decays.emplace_back("cosine_decay");
  if (schedule.inverse_sqrt_decay) decays.emplace_back("inverse_sqrt_decay");
  if (schedule.learning_rate_decay_start >= 0) decays.emplace_back("learning_rate_decay_start");
  if (decays.size() > 1)
    throw UsageError(
        fmt::format("``{}`` and ``{}`` are two schedules; give one", decays[0], decays[1]));
  if (schedule.inverse_sqrt_decay && schedule.warmup_iters == 0)
    throw UsageError(
        "``inverse_sqrt_decay`` falls from the end of a warm-up: give ``warmup_iters``");
  if (settings.validation.patience > 0 && settings.validation.val_images_use == 0) {
    throw UsageError("``patience`` goes by validation, which ``val_images_use`` 0 turns off");
  }
}

int64_t fitted_batch_size(int64_t size, const Task& task, int64_t min_epoch_steps) {
  const int64_t asked = size;
  const Task::Costs costs = task.costs();
  while (size / 2 >= costs.largest_example && costs.epoch / size < min_epoch_steps) size /= 2;
  if (size != asked) {
    log_info(fmt::format("chose ``batch_size`` {}, for {} {}", size, costs.epoch,
                         terms_of(task.kind()).unit));
  }
  return size;
}

int64_t fitted_warm_up(const Schedule& schedule) {
  int64_t warm_up = schedule.settings.warmup_iters;
  const int64_t first_stage = std::min(schedule.self_critical_from, schedule.end);
  for (const int64_t steps : {first_stage, schedule.end - first_stage}) {
    const double longest =
        std::ceil(schedule.settings.max_warmup_share * static_cast<double>(steps));
    if (steps == 0 || longest >= static_cast<double>(warm_up)) continue;
    warm_up = static_cast<int64_t>(longest);
    log_info(fmt::format("chose ``warmup_iters`` {}, for a stage of {} steps", warm_up, steps));
  }
  return warm_up;
}

/// A setting of another family would be ignored, and whoever gave it expects it to count.
void require_own_fields(const FieldValues& given, const ModelConfig& config) {
  const FieldValues own = config.values();
  const AllModelFields all;
  for (const Field& field : all.fields()) {
    if (!given.contains(field.name) || own.contains(field.name)) continue;
    throw UsageError(
        fmt::format("``{}`` is not a setting of this run's model, whose ``model_type`` is {}; "
                    "leave it out{}",
                    field.name, config.family,
                    config.task == TaskKind::kCaption
                        ? ", or choose another model with ``start_from`` or ``cnn_model``"
                        : ""));
  }
}

RunSettings fit_to_data(RunSettings settings, const RunRequest& request, const Task& task) {
  int64_t& batch_size = settings.step.batch_size;
  if (request.defaults.contains("batch_size"))
    batch_size = fitted_batch_size(batch_size, task, settings.schedule.min_epoch_steps);
  const std::unique_ptr<Batching> batching = task.batching(settings.step);

  ValidationSettings& validation = settings.validation;
  const bool validates = validation.val_images_use != 0 && task.size(Split::kVal) > 0;
  // Rounding down would leave a few steps, and so one more validation, after the last epoch.
  if (const int64_t epoch = batching->steps_until(0, 1);
      validates && !request.given.contains("save_checkpoint_every") &&
      epoch < validation.save_checkpoint_every) {
    validation.save_checkpoint_every = epoch;
    log_info(fmt::format("chose ``save_checkpoint_every`` {}, to validate once an epoch", epoch));
  }

  if (request.defaults.contains("warmup_iters"))
    settings.schedule.warmup_iters =
        fitted_warm_up(plan_schedule(settings.schedule, {}, *batching));
  return settings;
}

}  // namespace

FieldValues RunPlan::values() const {
  FieldValues all = values_of(RunSettings(settings).fields());
  all.merge(model.config->values());
  return all;
}

std::vector<OptimizerRule> RunPlan::optimizer_rules() const {
  return limn::optimizer_rules(settings.optimizer, model.config->outline());
}

void RunPlan::fit_to(const nn::Device& device) {
  settings.step.usual_micro_batch =
      device.info().is_gpu ? 0 : model.config->outline().cpu_micro_batch;
}

Workload RunPlan::workload(const Task& task) const {
  const int64_t last = settings.schedule.max_iters;
  const bool gets_there = last < 0 || settings.optimizer.fine_tunes_at(last);
  Workload work{.task = task.kind(),
                .step = settings.step,
                .rules = optimizer_rules(),
                .fine_tunes_from = gets_there ? settings.optimizer.fine_tunes_from() : kNever,
                .caches_features = !settings.data.feature_cache.empty(),
                .is_self_critical = settings.schedule.self_critical_after >= 0,
                .decoding = settings.decoding};
  task.size_work(settings, work);
  return work;
}

void require_trainable(const ChosenRun& run, const Task& task) {
  const RunSettings& settings = run.settings;
  require_consistent(settings);
  task.require_support(run);
  if (settings.step.batch_size < settings.step.ranks) {
    log_warning(fmt::format(
        "``batch_size`` {} is the whole batch, so some of the {} ranks have no share of it",
        settings.step.batch_size, settings.step.ranks));
  }
  if (!run.resumed || run.resumed->base) return;
  const DataSummary data = task.summary(settings);
  const std::shared_ptr<const ModelConfig> saved = read_config(*run.resumed);
  require_task_of(data, *saved);
  if (!saved->has_tokens_of(data)) {
    throw Error(fmt::format(
        "cannot resume {}: its vocabulary is not that of {}. To carry the model over to "
        "the new data, add ``start_from`` {} and another ``id``",
        run.resumed->path().string(), settings.data.input_json, shell_quoted(run.resumed->path())));
  }
}

RunPlan plan_run(const ChosenRun& run, const std::shared_ptr<const Checkpoint>& first_model,
                 const Task& task, Progress& progress) {
  RunPlan plan{
      .settings = run.resumed ? run.settings : fit_to_data(run.settings, run.request, task),
      .resumed = run.resumed};
  const DataSummary data = task.summary(plan.settings);
  const uint64_t seed = plan.settings.step.seed;
  plan.model = first_model ? adapt_model(first_model, run.values, data, seed, progress)
                           : new_model(run.values, data, seed, progress);
  require_own_fields(run.request.given, *plan.model.config);
  if (const Dataset* pictures = task.pictures()) {
    plan.trained_on = TrainingImages(*pictures);
    if (first_model) plan.trained_on.add(recall_training_images(*first_model));
  }
  if (first_model) {
    const Fields decoding = plan.settings.decoding.saved_fields();
    assign_accepted(decoding, first_model->settings());
    assign(decoding, run.request.given);
  }
  return plan;
}

RunPlan fit_to_memory(RunPlan plan, nn::Device& device, const Task& task, const Cluster& cluster) {
  // Every rank takes part in this exchange, and none takes its memory before the next one.
  const size_t own_part = cluster.own_memory();
  const size_t free =
      device.info().is_gpu || cluster.size() == 1 ? device.backend().free_bytes() : own_part;
  plan.fit_to(device);
  const Workload work = plan.workload(task);
  plan.memory = plan_memory(device, plan.model, work, free);
  if (!plan.memory.fits()) {
    throw Error(fmt::format("this run does not fit {}: even with one {} at a time it needs {}; {}",
                            device.info().name, terms_of(task.kind()).example,
                            plan.memory.summary(), memory_remedy(device, work)));
  }

  // All ranks take the smallest size, so that the one which is saved resumes each of them exactly.
  StepSettings& step = plan.settings.step;
  const int64_t fitting = std::ranges::min(cluster.gather(plan.memory.at_once));
  if (fitting < step.at_once()) {
    log_warning(
        fmt::format("{0} {3} at once do not fit the memory, so this run uses ``micro_batch`` {1}; "
                    "the batch is still {2} {3}, and the result the same to rounding",
                    step.at_once(), fitting, step.batch_size, terms_of(task.kind()).unit));
    step.micro_batch = fitting;
  }
  log_info("memory: " + plan.memory.summary());
  plan.memory.reserve(device);
  return plan;
}

}  // namespace limn
