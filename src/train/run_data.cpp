#include "limn/train/run_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>
#include "limn/core/error.h"
#include "limn/data/prepare.h"
#include "limn/models/model_builder.h"
#include "limn/process/log.h"
#include "limn/weights/base_model.h"

namespace limn {
namespace {

/// A resumed run needs only its prepared data, so its sources may have gone.
bool has_only_prepared_data(const ChosenRun& run) {
  const DataSettings& data = run.settings.data;
  if (!run.resumed || !exists(Path(data.input_h5))) return false;
  const FieldValues& saved = run.resumed->settings();
  return std::ranges::any_of(
      std::array{"captions", "images_root", "train_list", "val_list", "test_list"},
      [&](const char* name) {
        const auto source = saved.find(name);
        return source != saved.end() && source->second != FieldValue("") &&
               source->second == run.values.at(name) && !exists(Path(to_string(source->second)));
      });
}

SplitRule split_rule(const DataSettings& data) {
  for (const double amount : {data.num_val, data.num_test}) {
    if (amount > 1 && amount != std::floor(amount))
      throw UsageError(fmt::format(
          "``num_val`` and ``num_test`` take a whole number or a fraction below 1, not {}",
          amount));
  }
  SplitRule rule{.num_test = data.num_test, .needs_val = true};
  if (data.num_val >= 0) rule.num_val = data.num_val;
  for (const auto& [split, file] : {std::pair{Split::kTrain, data.train_list},
                                    {Split::kVal, data.val_list},
                                    {Split::kTest, data.test_list}}) {
    if (!file.empty()) rule.lists[split] = file;
  }
  return rule;
}

uint64_t prepare_for(const ChosenRun& run, const Path& stem, const Checkpoint* first_model,
                     Progress& progress) {
  const DataSettings& data = run.settings.data;
  PrepareSettings settings{.caption_files = {data.captions},
                           .reading = run.settings.validation.reading,
                           .images_root = data.images_root,
                           .splits = split_rule(data),
                           .strict = data.strict,
                           .threads = run.settings.device.threads};
  if (const auto crop = run.values.find("crop_size"); crop != run.values.end())
    settings.image_size = std::max(settings.image_size, std::get<int64_t>(crop->second));
  if (data.image_size > 0) settings.image_size = data.image_size;
  std::string reader;
  if (first_model != nullptr) {
    const std::shared_ptr<const ModelConfig> config = read_config(*first_model);
    if (const TaskTerms terms = terms_of(config->task); config->task != TaskKind::kCaption) {
      throw UsageError(fmt::format(
          "this run's model is a {}, so prepare its data with limn prepro ``task`` {}, and give "
          "``input_h5`` and ``input_json``",
          terms.model, terms.name));
    }
    if (config->base) reader = config->base->image_processor().root().dump();
    settings.for_raw_text = config->tokenizer->is_subword();
    if (data.image_size == 0) settings.image_size = config->image_size;
    if (settings.image_size == config->image_size)
      settings.squash = [config](const Image& image) {
        return config->cut_into_squares(image, false).whole;
      };
  }
  return prepare_once(std::move(settings), stem, reader, progress);
}

}  // namespace

ChosenRun with_prepared_data(ChosenRun run, const Path& stem, const Checkpoint* first_model,
                             Progress& progress, const Cluster& cluster) {
  DataSettings& data = run.settings.data;
  if (data.captions.empty()) return run;
  if (cluster.gather(int{has_only_prepared_data(run)})[0] != 0) {
    log_info(fmt::format("the captions or pictures have moved, so this run goes on with {}",
                         data.input_h5));
    return run;
  }
  uint64_t digest = 0;
  cluster.together([&] {
    if (cluster.leads()) digest = prepare_for(run, stem, first_model, progress);
  });
  const NamedData files(absolute(stem), cluster.gather(digest)[0]);
  run.values["input_h5"] = data.input_h5 = files.h5;
  run.values["input_json"] = data.input_json = files.json;
  return run;
}

}  // namespace limn
