#include "shared_flags.h"

namespace limn::cli {

void add_reading_flags(Flags& flags, ReadOptions& options) {
  flags.add("image_column", &options.image_column,
            "The column or JSON key that names the images, if there is a choice");
  flags.add("caption_column", &options.caption_column,
            "The column, JSON key or sidecar ending that holds the captions, if there is a choice");
  flags.add("prompt_column", &options.prompt_column,
            "The same for the prompts that the captions answer; or none");
  flags.add("encoding", &options.encoding,
            "The captions' encoding as iconv names it, such as cp1250 (default: UTF-8, or what a "
            "byte-order mark says)");
}

void add_setting_flags(Flags& flags, const SettingGroup& group, TrainSettings& settings) {
  flags.group(group.title);
  for (const SettingField& field : group.fields) {
    const Flag::Target target =
        std::visit([&](auto member) -> Flag::Target { return &(settings.*member); }, field.member);
    flags.add(field.name, target, field.help)
        .between(field.lowest, field.highest)
        .one_of(field.choices);
  }
}

bool parse_run_flags(Flags& flags, const std::vector<std::string>& arguments, RunRequest& request) {
  flags.add("resume", &request.resume,
            "Continue from this id's last checkpoint if there is one, with its settings except for "
            "the flags given now");
  for (const SettingGroup& group : setting_fields())
    add_setting_flags(flags, group, request.settings);
  if (!flags.parse(arguments)) return false;
  for (const auto& setting : values_of(request.settings)) {
    if (flags.given(setting.first)) request.given.insert(setting.first);
  }
  request.fits_warmup = flags.from_config("warmup_iters") && request.settings.max_warmup_share < 1;
  request.fits_batch = flags.from_config("batch_size") && request.settings.min_epoch_steps > 0;
  // A resumed run keeps the values that were fitted when it began.
  if (request.fits_batch) request.given.erase("batch_size");
  if (request.fits_warmup) request.given.erase("warmup_iters");
  const bool wants_scores = !request.settings.references.empty() ||
                            !request.settings.meteor_jar.empty() ||
                            request.settings.self_critical_after >= 0;
  if (wants_scores && !flags.given("language_eval")) {
    request.settings.language_eval = true;
    request.given.insert("language_eval");
  }
  return true;
}

}  // namespace limn::cli
