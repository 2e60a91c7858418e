#include "limn/train/run_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/data/prepare.h"
#include "limn/models/model_builder.h"
#include "limn/process/log.h"

namespace limn {
namespace {

bool is_up_to_date(const ChosenRun& run) {
  const DataSettings& data = run.settings.data;
  std::error_code absent;
  if (!run.resumed || !exists(Path(data.input_h5), absent) ||
      !exists(Path(data.input_json), absent))
    return false;
  const FieldValues& saved = run.resumed->settings();
  for (const char* name :
       {"captions", "images_root", "num_val", "num_test", "train_list", "val_list", "test_list",
        "image_size", "image_column", "caption_column", "prompt_column", "encoding"}) {
    const auto given = run.request.given.find(name);
    if (given != run.request.given.end() &&
        (!saved.contains(name) || saved.at(name) != given->second))
      return false;
  }
  // A file that has gone counts as unchanged, since the prepared data is all that the run needs.
  const auto prepared_at = last_write_time(Path(data.input_json));
  return std::ranges::all_of(
      std::array{data.captions, data.train_list, data.val_list, data.test_list},
      [&](const Path& file) { return last_write_time(file, absent) <= prepared_at; });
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

}  // namespace

void prepare_run_data(const ChosenRun& run, const Checkpoint* first_model, Progress& progress) {
  const DataSettings& data = run.settings.data;
  if (is_up_to_date(run)) return log_info(fmt::format("reusing the data in {}", data.input_h5));

  PrepareSettings settings{.caption_files = {data.captions},
                           .reading = run.settings.validation.reading,
                           .images_root = data.images_root,
                           .splits = split_rule(data),
                           .output_h5 = data.input_h5,
                           .output_json = data.input_json,
                           .strict = data.strict,
                           .threads = run.settings.device.threads};
  if (const auto crop = run.values.find("crop_size"); crop != run.values.end())
    settings.image_size = std::max(settings.image_size, std::get<int64_t>(crop->second));
  if (data.image_size > 0) {
    settings.image_size = data.image_size;
  }
  if (first_model != nullptr) {
    const std::shared_ptr<const ModelConfig> config = read_config(*first_model);
    settings.for_raw_text = config->tokenizer->is_subword();
    if (data.image_size == 0) settings.image_size = config->image_size;
    if (settings.image_size == config->image_size)
      settings.squash = [config](const Image& image) {
        return config->cut_into_squares(image, false).whole;
      };
  }
  prepare(std::move(settings), progress);
}

}  // namespace limn
