#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "device.h"
#include "limn/core/log.h"
#include "limn/doctor/data.h"
#include "limn/doctor/doctor.h"
#include "limn/report/progress_display.h"
#include "limn/train/training.h"
#include "live_report.h"
#include "output.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

void print_result(const TrainingResult& result, const Captioner& captioner, const RunFiles& files,
                  bool json) {
  if (json) {
    return print_json({{"iter", result.iteration},
                       {"resumed_from", result.resumed_from},
                       {"val_loss", result.val_loss ? nlohmann::json(*result.val_loss) : nullptr},
                       {"device", captioner.device().info().name},
                       {"precision", to_string(captioner.device().precision())},
                       {"ranks", 1},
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
  print_line(fmt::format("best model       {}\nlast checkpoint  {}\nreport           {}",
                         files.best().string(), files.last().string(), files.report().string()));
  print_line(fmt::format("page             {}", files.page().string()));
}

}  // namespace

void train(const Arguments& arguments) {
  RunRequest request;
  bool json = false;
  Flags flags("train", "Trains a captioner, validates it, and saves the best and the last model.");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.example("limn train --input_h5 data.h5 --input_json data.json --max_epochs 10 --resume");
  flags.example(
      "limn train --input_h5 data.h5 --input_json data.json --id tuned \\\n"
      "    --start_from model_id.safetensors --finetune_cnn_after 0");
  if (!parse_run_flags(flags, arguments, request)) return;
  TrainSettings& settings = request.settings;
  const RunFiles files(settings.checkpoint_path, settings.id);
  const std::shared_ptr<const Checkpoint> resumed = find_resumed_run(files, request);

  doctor::warn_of_machine(settings);
  const std::unique_ptr<nn::Device> device = open_device(settings);
  const Dataset dataset(settings.input_h5, settings.input_json);
  log_info("data: " + doctor::describe(dataset));
  require_trainable(dataset, settings, resumed.get());
  doctor::enforce(doctor::check_splits(dataset));
  doctor::enforce(doctor::check_unknown_words(dataset));

  const std::unique_ptr<Progress> progress = make_progress_display();
  const Blueprint blueprint =
      choose_model(request, find_first_model(request, resumed), dataset, *progress);
  const MemoryPlan plan = reserve_memory(*device, blueprint, dataset, settings);
  doctor::enforce(doctor::check_output(files, plan, resumed != nullptr));
  Model model = blueprint.build(*device);
  const Captioner& captioner = *model.captioner;
  log_info(fmt::format(
      "model: {} with {} CNN parameters, {} with {} language model parameters; on {} in {}",
      captioner.architecture().encoder.name, captioner.cnn_parameter_count(),
      captioner.architecture().decoder.name, captioner.lm_parameter_count(), device->info().name,
      to_string(device->precision())));

  LiveReport report(files, settings, dataset);
  const TrainingResult result = run_training({.settings = settings,
                                              .dataset = dataset,
                                              .model = model,
                                              .files = files,
                                              .resumed = resumed.get(),
                                              .spare_bytes = plan.spare(),
                                              .progress = *progress,
                                              .watcher = report});
  print_result(result, captioner, files, json);
}

}  // namespace limn::cli
