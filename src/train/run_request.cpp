#include "limn/train/run_request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/train/schedule.h"
#include "pretrained.h"

namespace limn {
namespace {

void warn_of_unread_flags(const RunRequest& request) {
  const std::string& decoder = request.settings.decoder;
  std::vector<std::string> unread{"rnn_size", "forget_bias"};
  if (decoder != "transformer")
    unread = {"num_heads", "feedforward_size", "max_positions", "transformer_dropout"};
  if (decoder == "lstm") unread.emplace_back("grid_size");
  for (const std::string& name : unread) {
    if (request.given.contains(name))
      log_warning(fmt::format("``{}`` has no effect with ``decoder`` {}", name, decoder));
  }
}

/// The first megabyte has the tensors' names and shapes, and some of their values.
std::string start_of_weights(const std::string& local_model) {
  ProcessProgress silent;
  const Snapshot model(local_model, silent);
  return read_start(File(model.weights().front(), File::Mode::kRead), 1 << 20);
}

/// Whether `given` names the weights that a model began with. A requeued job may have them in
/// another folder, so they are compared, as far as that needs no download.
bool names_own_encoder(const std::string& given, const std::string& own, const EncoderSpec& spec) {
  const auto in_full = [](const std::string& name) {
    return name == "random" ? "random:vgg16" : name;
  };
  if (in_full(given) == in_full(own)) return true;
  std::error_code absent;
  if (!std::filesystem::exists(given, absent) || own.starts_with("random")) return false;
  if (std::filesystem::exists(own, absent)) return start_of_weights(given) == start_of_weights(own);
  ProcessProgress silent;
  return open_cnn_model(given, silent)->spec().name == spec.name;
}

void require_same_architecture(const RunRequest& request, const Checkpoint& saved) {
  TrainSettings actual = request.settings;
  describe_model(saved, actual);
  if (request.given.contains("cnn_model") &&
      names_own_encoder(request.settings.cnn_model, actual.cnn_model,
                        saved.header().architecture.encoder))
    actual.cnn_model = request.settings.cnn_model;
  const SettingValues asked = values_of(request.settings);
  std::vector<std::string> conflicts;
  for (const auto& [name, value] : values_of(actual)) {
    // A size of 0 asks for the usual one, whatever that is.
    if (!request.given.contains(name) || asked.at(name) == value ||
        asked.at(name) == SettingValue(int64_t{0}))
      continue;
    conflicts.push_back(
        fmt::format("``{}`` {} (it has {})", name, to_string(asked.at(name)), to_string(value)));
  }
  if (conflicts.empty()) return;
  throw UsageError(fmt::format(
      "{} cannot take {}: a saved model keeps its architecture. Give its own values, or train a "
      "new model under another ``id``{}",
      saved.path().string(), fmt::join(conflicts, ", "),
      request.settings.start_from.empty() ? "" : " and without ``start_from``"));
}

}  // namespace

std::shared_ptr<const Checkpoint> find_resumed_run(const RunPaths& paths, RunRequest& request) {
  if (!request.resume) return nullptr;
  const std::string last = paths.last();
  if (!exists(paths.last())) {
    log_info(fmt::format("there is no {} to resume, so this run starts afresh", last));
    return nullptr;
  }
  auto checkpoint = std::make_shared<const Checkpoint>(last);
  if (!checkpoint->header().run) {
    throw Error(fmt::format(
        "{} has weights but no training state; give ``start_from`` {} in place of ``resume``", last,
        shell_quoted(last)));
  }
  require_same_architecture(request, *checkpoint);
  log_info(fmt::format("resuming {} at iteration {}", last, checkpoint->header().iteration));
  request.settings =
      resumed_settings(checkpoint->header().settings, request.settings, request.given);
  return checkpoint;
}

std::shared_ptr<const Checkpoint> find_first_model(
    const RunRequest& request, const std::shared_ptr<const Checkpoint>& resumed) {
  const std::string& start = request.settings.start_from;
  if (resumed || start.empty()) return resumed;
  auto checkpoint = std::make_shared<const Checkpoint>(find_checkpoint("``start_from``", start));
  require_same_architecture(request, *checkpoint);
  return checkpoint;
}

void require_precision(const nn::Device& device, const DeviceSettings& settings) {
  if (settings.precision != "bf16" || device.precision() == DType::kBFloat16) return;
  throw Error(fmt::format("{} has no bf16; use ``precision`` auto or fp32", device.info().name));
}

void require_trainable(const Dataset& dataset, const TrainSettings& settings,
                       const Checkpoint* resumed) {
  require_consistent(settings);
  if (dataset.images_in(Split::kTrain).empty()) {
    throw Error(fmt::format("{} has no train images; run prepro with fewer for val and test",
                            settings.input_json));
  }
  if (settings.batch_size < settings.ranks) {
    log_warning(fmt::format(
        "``batch_size`` {} is the whole batch, so some of the {} ranks have no share of it",
        settings.batch_size, settings.ranks));
  }
  if (resumed != nullptr && resumed->header().vocabulary.words() != dataset.vocabulary().words()) {
    throw Error(fmt::format(
        "cannot resume {}: its vocabulary is not that of {}. To carry the model over to "
        "the new data, add ``start_from`` {} and another ``id``",
        resumed->path().string(), settings.input_json, shell_quoted(resumed->path())));
  }
}

void fit_to_data(RunRequest& request, const Dataset& dataset) {
  TrainSettings& settings = request.settings;
  const int64_t images = std::ssize(dataset.images_in(Split::kTrain));
  const auto has_too_few_steps = [&] {
    return settings.batch_size > 1 && images / settings.batch_size < settings.min_epoch_steps;
  };
  if (request.fits_batch && has_too_few_steps()) {
    while (has_too_few_steps()) settings.batch_size /= 2;
    log_info(fmt::format("chose ``batch_size`` {}, for {} images", settings.batch_size, images));
  }
  const bool validates = settings.val_images_use != 0 && !dataset.images_in(Split::kVal).empty();
  if (const int64_t epoch = std::max<int64_t>(1, images / settings.batch_size);
      validates && !request.given.contains("save_checkpoint_every") &&
      epoch < settings.save_checkpoint_every) {
    settings.save_checkpoint_every = epoch;
    log_info(fmt::format("chose ``save_checkpoint_every`` {}, to validate once an epoch", epoch));
  }
  if (!request.fits_warmup) return;
  const Schedule schedule = plan_schedule(settings, RunState(), images);
  const int64_t first_stage = std::min(schedule.self_critical_from, schedule.end);
  for (const int64_t steps : {first_stage, schedule.end - first_stage}) {
    const double longest = std::ceil(settings.max_warmup_share * static_cast<double>(steps));
    if (steps == 0 || longest >= static_cast<double>(settings.warmup_iters)) continue;
    settings.warmup_iters = static_cast<int64_t>(longest);
    log_info(fmt::format("chose ``warmup_iters`` {}, for a stage of {} steps", longest, steps));
  }
}

Blueprint choose_model(RunRequest& request, const std::shared_ptr<const Checkpoint>& saved,
                       const Dataset& dataset, Progress& progress) {
  if (!saved) {
    warn_of_unread_flags(request);
    return new_model(dataset, request.settings, progress);
  }
  inherit_decoding(request.settings, settings_from(saved->header().settings), request.given);
  return adapt_model(saved, dataset, request.settings);
}

}  // namespace limn
