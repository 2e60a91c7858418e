#include "limn/train/run_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/eval/data_summary.h"
#include "limn/eval/evaluation.h"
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
  if (schedule.cosine_decay && schedule.learning_rate_decay_start >= 0) {
    throw UsageError(
        "``cosine_decay`` and ``learning_rate_decay_start`` are two schedules; give one");
  }
  if (settings.validation.patience > 0 && settings.validation.val_images_use == 0) {
    throw UsageError("``patience`` goes by validation, which ``val_images_use`` 0 turns off");
  }
}

int64_t fitted_batch_size(int64_t size, int64_t images, int64_t min_epoch_steps) {
  const int64_t asked = size;
  while (size > 1 && images / size < min_epoch_steps) size /= 2;
  if (size != asked) log_info(fmt::format("chose ``batch_size`` {}, for {} images", size, images));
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
                    "leave it out, or choose another model with ``start_from`` or ``cnn_model``",
                    field.name, config.family));
  }
}

RunSettings fit_to_data(RunSettings settings, const RunRequest& request, const Dataset& dataset) {
  const int64_t images = std::ssize(dataset.images_in(Split::kTrain));
  int64_t& batch_size = settings.step.batch_size;
  if (request.defaults.contains("batch_size"))
    batch_size = fitted_batch_size(batch_size, images, settings.schedule.min_epoch_steps);

  ValidationSettings& validation = settings.validation;
  const bool validates = validation.val_images_use != 0 && !dataset.images_in(Split::kVal).empty();
  // Rounding down would leave a few steps, and so one more validation, after the last epoch.
  if (const int64_t epoch = ceil_div(images, batch_size);
      validates && !request.given.contains("save_checkpoint_every") &&
      epoch < validation.save_checkpoint_every) {
    validation.save_checkpoint_every = epoch;
    log_info(fmt::format("chose ``save_checkpoint_every`` {}, to validate once an epoch", epoch));
  }

  if (request.defaults.contains("warmup_iters"))
    settings.schedule.warmup_iters =
        fitted_warm_up(plan_schedule(settings.schedule, {}, images, batch_size));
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

Workload RunPlan::workload(const Dataset& dataset) const {
  const int64_t last = settings.schedule.max_iters;
  const bool gets_there = last < 0 || settings.optimizer.fine_tunes_at(last);
  Workload work{.step = settings.step,
                .rules = optimizer_rules(),
                .fine_tunes_from = gets_there ? settings.optimizer.fine_tunes_from() : kNever,
                .caches_features = !settings.data.feature_cache.empty(),
                .is_self_critical = settings.schedule.self_critical_after >= 0,
                .decoding = settings.decoding};
  if (!work.step.repeat_captions) {
    int64_t most = 1;
    for (const int64_t image : dataset.images_in(Split::kTrain))
      most = std::max(most, dataset.caption_count(image));
    work.step.seq_per_img = std::min(work.step.seq_per_img, most);
  }
  for (const int64_t image : first_images(dataset, Split::kVal, settings.validation.val_images_use))
    work.val_target_counts.push_back(dataset.caption_count(image));
  return work;
}

void require_trainable(const ChosenRun& run, const Dataset& dataset) {
  const RunSettings& settings = run.settings;
  require_consistent(settings);
  if (dataset.images_in(Split::kTrain).empty()) {
    throw Error(fmt::format("{} has no train images; run prepro with fewer for val and test",
                            settings.data.input_json));
  }
  if (settings.step.batch_size < settings.step.ranks) {
    log_warning(fmt::format(
        "``batch_size`` {} is the whole batch, so some of the {} ranks have no share of it",
        settings.step.batch_size, settings.step.ranks));
  }
  if (run.resumed && !run.resumed->base &&
      read_config(*run.resumed)->tokenizer->tokens() != dataset.vocabulary().words()) {
    throw Error(fmt::format(
        "cannot resume {}: its vocabulary is not that of {}. To carry the model over to "
        "the new data, add ``start_from`` {} and another ``id``",
        run.resumed->path().string(), settings.data.input_json, shell_quoted(run.resumed->path())));
  }
}

RunPlan plan_run(const ChosenRun& run, const std::shared_ptr<const Checkpoint>& first_model,
                 const Dataset& dataset, Progress& progress) {
  RunPlan plan{
      .settings = run.resumed ? run.settings : fit_to_data(run.settings, run.request, dataset),
      .resumed = run.resumed};
  const DataSummary data = summarize(dataset);
  const uint64_t seed = plan.settings.step.seed;
  plan.model = first_model ? adapt_model(first_model, run.values, data, seed, progress)
                           : new_model(run.values, data, seed, progress);
  require_own_fields(run.request.given, *plan.model.config);
  plan.trained_on = TrainingImages(dataset);
  if (first_model) {
    plan.trained_on.add(recall_training_images(*first_model));
    const Fields decoding = plan.settings.decoding.saved_fields();
    assign_accepted(decoding, first_model->settings());
    assign(decoding, run.request.given);
  }
  return plan;
}

RunPlan fit_to_memory(RunPlan plan, nn::Device& device, const Dataset& dataset,
                      const Cluster& cluster) {
  // Every rank takes part in this exchange, and none takes its memory before the next one.
  const size_t own_part = cluster.own_memory();
  const size_t free =
      device.info().is_gpu || cluster.size() == 1 ? device.backend().free_bytes() : own_part;
  const Workload work = plan.workload(dataset);
  plan.memory = plan_memory(device, plan.model, work, free);
  if (!plan.memory.fits()) {
    throw Error(
        fmt::format("this run does not fit {}: even with one image at a time it needs {}; {}",
                    device.info().name, plan.memory.summary(), memory_remedy(device, work)));
  }

  // All ranks take the smallest size, so that the one which is saved resumes each of them exactly.
  StepSettings& step = plan.settings.step;
  const int64_t fitting = std::ranges::min(cluster.gather(plan.memory.images_at_once));
  if (fitting < step.images_at_once()) {
    log_warning(
        fmt::format("{} images at once do not fit the memory, so this run uses ``micro_batch`` {}; "
                    "the batch is still {} images, and the result the same to rounding",
                    step.images_at_once(), fitting, step.batch_size));
    step.micro_batch = fitting;
  }
  log_info("memory: " + plan.memory.summary());
  plan.memory.reserve(device);
  return plan;
}

}  // namespace limn
