#include "run_flags.h"

#include <algorithm>

#include <fmt/format.h>
#include "limn/core/error.h"
#include "limn/core/program.h"
#include "limn/data/prepared_task.h"
#include "limn/models/open_model.h"
#include "shared_flags.h"

namespace limn::cli {

namespace {

void require_one_source_of_data(const FieldValues& given, const Flags& flags) {
  if (!given.contains("input_h5") && !given.contains("input_json")) return;
  for (const char* name : {"captions", "images_root", "num_val", "num_test", "train_list",
                           "val_list", "test_list", "image_size"}) {
    if (flags.given(name) && !flags.from_config(name))
      throw UsageError(
          fmt::format("--{} is for a run that prepares its own data, but --input_h5 and "
                      "--input_json name data that is prepared already",
                      name));
  }
}

bool prepares_data(const FieldValues& given) {
  return given.contains("captions") || given.contains("images_root");
}

bool fine_tunes_pretrained(const FieldValues& given) {
  if (const auto start = given.find("start_from");
      start != given.end() && !to_string(start->second).empty())
    return is_pretrained(to_string(start->second));
  if (const auto type = given.find("model_type"); type != given.end())
    return !std::ranges::find(model_families(), to_string(type->second), &ModelFamily::name)
                ->published_types.empty();
  return prepares_data(given) && !given.contains("cnn_model") && !given.contains("decoder");
}

bool trains_whole_decoder(const FieldValues& given) {
  FieldValues values = given;
  if (const auto start = given.find("start_from");
      start != given.end() && is_fine_tuned_checkpoint(to_string(start->second)))
    values.merge(FieldValues(Checkpoint(to_string(start->second)).settings()));
  return values.contains("lora_rank") && values["lora_rank"] == FieldValue(int64_t{0});
}

/// The values of a recipe that nobody has named, which lies under whatever has been given.
FieldValues recipe_defaults(const std::string& name, Flags& flags, const Fields& fields,
                            const FieldValues& given) {
  const std::optional<Path> folder = find_recipe_folder();
  if (!folder)
    throw Error(
        "this run needs limn's recipes, which are not beside this program; install it with "
        "cmake --install, or run it from its build folder");
  flags.apply_config(*folder / (name + ".toml"));
  FieldValues defaults = given_values(flags, fields);
  std::erase_if(defaults, [&](const auto& entry) { return given.contains(entry.first); });
  // A given end or schedule replaces the recipe's.
  if (given.contains("max_iters")) defaults.erase("max_epochs");
  const auto is = [&](const char* setting, int64_t value) {
    return given.contains(setting) && given.at(setting) == FieldValue(value);
  };
  const bool has_schedule = given.contains("learning_rate_decay_start") || is("cosine_decay", 1) ||
                            is("inverse_sqrt_decay", 1);
  if (has_schedule || is("max_epochs", -1) || is("max_iters", -1)) defaults.erase("cosine_decay");
  if (has_schedule || is("warmup_iters", 0)) defaults.erase("inverse_sqrt_decay");
  // Any other optimiser would add AdamW's large decay to the gradient.
  if (given.contains("optim") && given.at("optim") != FieldValue("adamw"))
    defaults.erase("weight_decay");
  if (is("val_images_use", 0)) defaults.erase("patience");
  return defaults;
}

FieldValues finetune_defaults(Flags& flags, RunFields& targets, const FieldValues& given) {
  FieldValues defaults = recipe_defaults("finetune", flags, targets.fields(), given);
  // A whole decoder needs a lower rate than adapters do.
  if (!trains_whole_decoder(given)) return defaults;
  for (const char* rate : {"learning_rate", "self_critical_learning_rate"}) {
    if (defaults.contains(rate)) std::get<double>(defaults[rate]) /= 10;
  }
  return defaults;
}

}  // namespace

std::vector<FieldGroup> RunFields::groups() {
  std::vector<FieldGroup> all = run_.groups();
  std::ranges::copy(model_.fields(), std::back_inserter(all.front().fields));
  return all;
}

Fields RunFields::fields() {
  Fields all = run_.fields();
  std::ranges::copy(model_.fields(), std::back_inserter(all));
  return all;
}

FieldValues task_defaults(Flags& flags, const Fields& fields, const FieldValues& given) {
  const auto data = given.find("input_h5");
  const TaskKind task =
      data != given.end() ? prepared_task(to_string(data->second)) : TaskKind::kCaption;
  if (task == TaskKind::kCaption) return {};
  return recipe_defaults(std::string(terms_of(task).name), flags, fields, given);
}

std::optional<RunRequest> parse_run_flags(Flags& flags, const std::vector<std::string>& arguments) {
  RunRequest request;
  flags.add("resume", &request.resume,
            "Continue from this id's last checkpoint if there is one, with its settings except for "
            "the flags given now");
  RunFields targets;
  for (const FieldGroup& group : targets.groups()) {
    flags.group(group.title);
    add_fields(flags, group.fields);
  }
  if (!flags.parse(arguments)) return std::nullopt;

  request.given = given_values(flags, targets.fields());
  require_one_source_of_data(request.given, flags);
  if (fine_tunes_pretrained(request.given)) {
    request.defaults = finetune_defaults(flags, targets, request.given);
  } else if (prepares_data(request.given) && !request.given.contains("max_epochs") &&
             !request.given.contains("max_iters")) {
    request.defaults["patience"] = int64_t{5};
  } else {
    request.defaults = task_defaults(flags, targets.fields(), request.given);
  }
  // A folder with a text file beside each picture is its own list of captions.
  if (request.given.contains("images_root"))
    request.defaults["captions"] = request.given["images_root"];
  const auto settings = settings_of(request);
  if (flags.from_config("warmup_iters") && settings.schedule.max_warmup_share < 1)
    request.defaults.insert(request.given.extract("warmup_iters"));
  if (flags.from_config("batch_size") && settings.schedule.min_epoch_steps > 0)
    request.defaults.insert(request.given.extract("batch_size"));
  const bool wants_scores = !settings.validation.references.empty() ||
                            !settings.validation.meteor_jar.empty() ||
                            settings.schedule.self_critical_after >= 0;
  if (wants_scores) request.given.try_emplace("language_eval", int64_t{1});
  return request;
}

}  // namespace limn::cli
