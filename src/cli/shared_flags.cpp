#include "shared_flags.h"

#include "limn/train/checkpoint.h"

namespace limn::cli {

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
  const bool wants_scores =
      !request.settings.references.empty() || !request.settings.meteor_jar.empty();
  if (wants_scores && !flags.given("language_eval")) {
    request.settings.language_eval = true;
    request.given.insert("language_eval");
  }
  return true;
}

InferenceFlags::InferenceFlags(Flags& flags) {
  flags.add("model", &model_, "A checkpoint that limn train wrote, or NeuralTalk2's .t7")
      .required();
  flags.group("Decoding");
  flags.add("beam_size", &beam_size_, "Captions kept while searching; 1 is greedy")
      .between(1, 100000);
  flags.add("sample_max", &sample_max_, "1 searches for the likeliest caption, 0 samples one");
  flags.add("temperature", &temperature_, "For sampling: lower is safer, higher more varied")
      .at_least(1e-6);
  flags.add("seed", &settings_.seed, "For sampling").between(0, 9e15);
  add_setting_flags(flags, setting_fields().back(), settings_);
}

Path InferenceFlags::model_file() const { return find_checkpoint("--model", model_); }

DecodingOptions InferenceFlags::decoding() const {
  return {.search = {.beam_size = static_cast<int>(beam_size_),
                     .sample = !sample_max_,
                     .temperature = static_cast<float>(temperature_)},
          .seed = static_cast<uint64_t>(settings_.seed)};
}

}  // namespace limn::cli
