#include "limn/train/run_request.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/core/log.h"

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
      log_warning(fmt::format("--{} has no effect with --decoder {}", name, decoder));
  }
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
    throw Error(fmt::format("{} has weights but no training state; give it to --start_from", last));
  }
  log_info(fmt::format("resuming {} at iteration {}", last, checkpoint->header().iteration));
  request.settings =
      resumed_settings(checkpoint->header().settings, request.settings, request.given);
  return checkpoint;
}

std::shared_ptr<const Checkpoint> find_first_model(
    const RunRequest& request, const std::shared_ptr<const Checkpoint>& resumed) {
  const std::string& start = request.settings.start_from;
  if (resumed || start.empty()) return resumed;
  return std::make_shared<const Checkpoint>(find_checkpoint("--start_from", start));
}

void require_precision(const nn::Device& device, const DeviceSettings& settings) {
  if (settings.precision != "bf16" || device.precision() == DType::kBFloat16) return;
  throw Error(fmt::format("{} has no bf16; use --precision auto or fp32", device.info().name));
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
        "--batch_size {} is the whole batch, so some of the {} ranks have no share of it",
        settings.batch_size, settings.ranks));
  }
  if (resumed != nullptr && resumed->header().vocabulary.words() != dataset.vocabulary().words()) {
    throw Error(
        fmt::format("cannot resume {}: its vocabulary is not that of {}. --start_from with "
                    "another --id carries a model over to new data",
                    resumed->path().string(), settings.input_json));
  }
}

Blueprint choose_model(RunRequest& request, const std::shared_ptr<const Checkpoint>& saved,
                       const Dataset& dataset, Progress& progress) {
  if (!saved) {
    warn_of_unread_flags(request);
    return new_model(dataset, request.settings, progress);
  }
  inherit_decoding(request.settings, settings_from(saved->header().settings), request.given);
  const SettingValues asked = values_of(request.settings);
  Blueprint blueprint = adapt_model(saved, dataset, request.settings);
  for (const auto& [name, value] : values_of(request.settings)) {
    if (!request.given.contains(name) || asked.at(name) == value) continue;
    if (asked.at(name) == SettingValue(int64_t{0})) continue;  // That asked for the usual size.
    log_warning(fmt::format("--{} is ignored: the architecture and weights come from {}", name,
                            saved->path().string()));
  }
  return blueprint;
}

}  // namespace limn
