#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "device.h"
#include "limn/core/hash.h"
#include "limn/doctor/data.h"
#include "limn/doctor/doctor.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/report/progress_display.h"
#include "limn/train/held_out.h"
#include "limn/train/training.h"
#include "live_report.h"
#include "output.h"
#include "ranks.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

void print_result(const TrainingResult& result, const Captioner& captioner, const RunPaths& files,
                  int ranks, bool json) {
  if (json) {
    return print_json(
        {{"iter", result.iteration},
         {"resumed_from", result.resumed_from},
         {"val_loss", result.val_loss ? nlohmann::json(*result.val_loss) : nullptr},
         {"best_iter", result.best_iteration},
         {"best_score", result.best_score ? nlohmann::json(*result.best_score) : nullptr},
         {"best_metric", result.best_score ? nlohmann::json(result.best_metric) : nullptr},
         {"device", captioner.device().info().name},
         {"precision", to_string(captioner.device().precision())},
         {"ranks", ranks},
         {"lm_parameters", captioner.lm_parameter_count()},
         {"cnn_parameters", captioner.cnn_parameter_count()},
         {"images_per_s", result.images_per_second},
         {"best_checkpoint", files.best().string()},
         {"last_checkpoint", files.last().string()},
         {"report", files.report().string()},
         {"page", files.page().string()},
         {"tensorboard", files.events().string()}});
  }
  print_line(fmt::format("iterations       {} ({:.1f} images a second)", result.iteration,
                         result.images_per_second));
  if (result.val_loss) print_line(fmt::format("validation loss  {:.4f}", *result.val_loss));
  if (result.best_score) {
    print_line(fmt::format("best {:<12}{:.4f}, at iteration {}", result.best_metric,
                           *result.best_score, result.best_iteration));
  }
  print_line(fmt::format("best model       {}\nlast checkpoint  {}\nreport           {}",
                         files.best().string(), files.last().string(), files.report().string()));
  print_line(fmt::format("page             {}", files.page().string()));
}

void train_as_rank(const Cluster& cluster, const Arguments& arguments) {
  RunRequest request;
  bool json = false;
  Flags flags("train", "Trains a captioner, validates it, and saves the best and the last model.");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.example("limn train --input_h5 data.h5 --input_json data.json --max_epochs 10 --resume");
  flags.example(
      "limn train --input_h5 data.h5 --input_json data.json --id tuned \\\n"
      "    --start_from model_id.safetensors --finetune_cnn_after 0");
  flags.example(
      "mpirun -n 8 limn train --input_h5 data.h5 --input_json data.json --batch_size 512");
  if (!parse_run_flags(flags, arguments, request)) return;
  TrainSettings& settings = request.settings;
  const RunPaths paths(settings.checkpoint_path, settings.id);
  const auto files =
      cluster.leads() ? std::make_unique<RunFiles>(settings.checkpoint_path, settings.id) : nullptr;
  const std::shared_ptr<const Checkpoint> resumed = find_resumed_run(paths, request);
  settings.ranks = cluster.size();
  require_same_request(cluster, settings, resumed.get());

  doctor::warn_of_machine(settings);
  const std::unique_ptr<nn::Device> device = open_device(settings, cluster);
  const std::unique_ptr<Collective> sums = cluster.connect(device->backend());
  const Dataset dataset(settings.input_h5, settings.input_json);
  log_info("data: " + doctor::describe(dataset));
  require_same_data(cluster, dataset);
  require_trainable(dataset, settings, resumed.get());
  if (!resumed) fit_to_data(request, dataset);
  doctor::enforce(doctor::check_splits(dataset));
  doctor::enforce(doctor::check_unknown_words(dataset));

  const auto progress =
      cluster.leads() ? make_progress_display() : std::make_unique<ProcessProgress>();
  const Blueprint blueprint =
      choose_model(request, find_first_model(request, resumed), dataset, *progress);
  const MemoryPlan plan = reserve_memory(*device, blueprint, dataset, settings, cluster);
  if (files) doctor::enforce(doctor::check_output(paths, plan, resumed != nullptr));
  Model model = blueprint.build(*device);
  Captioner& captioner = *model.captioner;
  require_same_model(cluster, captioner);
  log_info(fmt::format(
      "model: {} with {} CNN parameters, {} with {} language model parameters; on {} in {}",
      captioner.architecture().encoder.name, captioner.cnn_parameter_count(),
      captioner.architecture().decoder.name, captioner.lm_parameter_count(), device->info().name,
      to_string(device->precision())));

  const std::vector<int64_t> val_images =
      select_validation_images(model.trained_on, dataset, settings.val_images_use);
  cluster.require_same("their validation images",
                       to_hex(hash_bytes(std::as_bytes(std::span(val_images)))));
  LiveReport report(paths, settings, dataset, val_images);
  TrainingWatcher nobody;
  const TrainingResult result = run_training({.settings = settings,
                                              .dataset = dataset,
                                              .val_images = val_images,
                                              .model = model,
                                              .cluster = cluster,
                                              .sums = sums.get(),
                                              .paths = paths,
                                              .files = files.get(),
                                              .resumed = resumed.get(),
                                              .spare_bytes = plan.spare(),
                                              .progress = *progress,
                                              .watcher = cluster.leads() ? report : nobody});
  if (cluster.leads()) print_result(result, captioner, paths, cluster.size(), json);
}

}  // namespace

void train(const Arguments& arguments) {
  run_on_ranks([&](const Cluster& cluster) { train_as_rank(cluster, arguments); });
}

}  // namespace limn::cli
