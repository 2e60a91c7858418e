#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "limn/core/hash.h"
#include "limn/doctor/data.h"
#include "limn/doctor/doctor.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/report/progress_display.h"
#include "limn/train/loop.h"
#include "limn/train/run_data.h"
#include "live_report.h"
#include "output.h"
#include "ranks.h"
#include "run_flags.h"

namespace limn::cli {
namespace {

void print_result(const TrainingResult& result, const Model& model, const RunPaths& files,
                  int ranks, bool json) {
  const TaskTerms terms = terms_of(model.config().task);
  if (json) {
    return print_json(
        {{"iter", result.iteration},
         {"resumed_from", result.resumed_from},
         {"val_loss", result.val_loss ? nlohmann::json(*result.val_loss) : nullptr},
         {"best_iter", result.best_iteration},
         {"best_score", result.best_score ? nlohmann::json(*result.best_score) : nullptr},
         {"best_metric", result.best_score ? nlohmann::json(result.best_metric) : nullptr},
         {"first_score", result.first_score ? nlohmann::json(*result.first_score) : nullptr},
         {"device", model.device().info().name},
         {"precision", model.parameters().precision_name()},
         {"ranks", ranks},
         {"lm_parameters", count_parameters(model).language_model},
         {"cnn_parameters", count_parameters(model).cnn},
         {fmt::format("{}_per_s", terms.examples), result.examples_per_second},
         {"tokens_per_s", result.tokens_per_second},
         {"best_checkpoint", files.best().string()},
         {"last_checkpoint", files.last().string()},
         {"report", files.report().string()},
         {"page", files.page().string()},
         {"tensorboard", files.events().string()}});
  }
  print_line(fmt::format("iterations       {} ({:.1f} {} a second)", result.iteration,
                         result.examples_per_second, terms.examples));
  if (result.val_loss) print_line(fmt::format("validation loss  {:.4f}", *result.val_loss));
  if (result.first_score)
    print_line(fmt::format("{:<17}{:.4f}", result.best_metric + " before", *result.first_score));
  if (result.best_score) {
    print_line(fmt::format("best {:<12}{:.4f}, at iteration {}", result.best_metric,
                           *result.best_score, result.best_iteration));
  }
  print_line(fmt::format("best model       {}\nlast checkpoint  {}\nreport           {}",
                         files.best().string(), files.last().string(), files.report().string()));
  print_line(fmt::format("page             {}", files.page().string()));
}

void log_model(const Model& model) {
  log_info(fmt::format("model: {}; on {} in {}",
                       describe(model.config().outline(), count_parameters(model)),
                       model.device().info().name, model.parameters().precision_name()));
}

void train_as_rank(const Cluster& cluster, const Arguments& arguments) {
  bool json = false;
  Flags flags("train",
              "Trains a captioner, a translator or a line reader, validates it, and saves the best "
              "and the last model. "
              "The defaults below are a captioner's; other data lays its task's recipe over them.");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.most_used({"captions", "images_root", "checkpoint_path", "resume", "max_epochs", "prompt",
                   "start_from", "input_h5", "input_json", "config"});
  flags.example("limn train --captions captions.csv --images_root photos");
  flags.example("limn train --input_h5 data.h5 --input_json data.json --max_epochs 10 --resume");
  flags.example(
      "limn train --input_h5 data.h5 --input_json data.json --id tuned \\\n"
      "    --start_from model_id.safetensors --finetune_cnn_after 0");
  flags.example(
      "mpirun -n 8 limn train --input_h5 data.h5 --input_json data.json --batch_size 512");
  std::optional<RunRequest> request = parse_run_flags(flags, arguments);
  if (!request) return;
  request->ranks = cluster.size();

  const OutputSettings output = settings_of(*request).output;
  const RunPaths paths(output.checkpoint_path, output.id);
  const auto files =
      cluster.leads() ? std::make_unique<RunFiles>(output.checkpoint_path, output.id) : nullptr;
  const auto progress =
      cluster.leads() ? make_progress_display() : std::make_unique<ProcessProgress>();
  ChosenRun run = choose_run(*request, *progress);
  require_same_request(cluster, run);

  doctor::warn_of_machine(run.settings.device.gpuid);
  const std::unique_ptr<nn::Device> device = open_rank_device(cluster, run.settings.device);
  const std::unique_ptr<Collective> all_reduce = cluster.connect(device->backend());

  const std::shared_ptr<const Checkpoint> first_model = find_first_model(run, *progress);
  const bool reads_labels = !first_model || !first_model->base;
  run = with_prepared_data(std::move(run), paths.data(), first_model.get(), *progress, cluster);
  const std::unique_ptr<const Task> task = open_task(run.settings.data);
  log_info("data: " + task->describe(reads_labels));
  require_same_data(cluster, *task);
  require_trainable(run, *task);
  if (const Dataset* pictures = task->pictures()) {
    doctor::enforce(doctor::check_splits(*pictures));
    if (reads_labels) doctor::enforce(doctor::check_unknown_words(*pictures));
  }

  const RunPlan plan =
      fit_to_memory(plan_run(run, first_model, *task, *progress), *device, *task, cluster);
  if (files) doctor::enforce(doctor::check_output(paths, plan.memory, run.resumed != nullptr));

  const std::unique_ptr<Model> model =
      plan.model.build(*device, group_rules(plan.optimizer_rules()));
  require_same_model(cluster, *model);
  log_model(*model);

  const std::unique_ptr<const ValidationSet> validation = task->validation_set(plan);
  if (cluster.size() > 1) {
    cluster.require_same(fmt::format("their validation {}", terms_of(task->kind()).examples),
                         to_hex(validation->hash()));
  }
  LiveReport report(paths, plan, *task, *validation);
  TrainingWatcher nobody;
  const TrainingResult result = run_training({.plan = plan,
                                              .task = *task,
                                              .validation = *validation,
                                              .model = *model,
                                              .cluster = cluster,
                                              .all_reduce = all_reduce.get(),
                                              .paths = paths,
                                              .files = files.get(),
                                              .progress = *progress,
                                              .watcher = cluster.leads() ? report : nobody});
  if (cluster.leads()) print_result(result, *model, paths, cluster.size(), json);
}

}  // namespace

void train(const Arguments& arguments) {
  run_on_ranks([&](const Cluster& cluster) { train_as_rank(cluster, arguments); });
}

}  // namespace limn::cli
