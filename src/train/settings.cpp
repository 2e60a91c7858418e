#include "limn/train/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>

#include "limn/core/error.h"
#include "limn/image/augment.h"
#include "limn/process/log.h"

namespace limn {
namespace {

template <class Visit>
void for_each_field(const Visit& visit) {
  for (const SettingGroup& group : setting_fields()) {
    for (const SettingField& field : group.fields) {
      std::visit([&](auto member) { visit(field.name, member); }, field.member);
    }
  }
}

}  // namespace

std::string to_string(const SettingValue& value) {
  const std::string text = std::visit([](const auto& v) { return fmt::format("{}", v); }, value);
  return text.empty() ? "\"\"" : text;
}

void require_consistent(const TrainSettings& s) {
  parse_augmentation(s.augment);
  if (s.cosine_decay && s.max_iters < 0 && s.max_epochs < 0) {
    throw UsageError(
        "``cosine_decay`` needs an end to fall towards: give ``max_epochs`` or ``max_iters``");
  }
  if (s.cosine_decay && s.learning_rate_decay_start >= 0) {
    throw UsageError(
        "``cosine_decay`` and ``learning_rate_decay_start`` are two schedules; give one");
  }
  if (s.patience > 0 && s.val_images_use == 0) {
    throw UsageError("``patience`` goes by validation, which ``val_images_use`` 0 turns off");
  }
}

void inherit_decoding(TrainSettings& settings, const TrainSettings& of_model,
                      const std::set<std::string>& given) {
  for (const SettingField& field : decoding_fields()) {
    if (!given.contains(field.name))
      std::visit([&](auto member) { settings.*member = of_model.*member; }, field.member);
  }
}

SettingValues values_of(const TrainSettings& settings) {
  SettingValues values;
  for_each_field([&]<class T>(const std::string& name, T TrainSettings::*member) {
    values[name] = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>(settings.*member);
  });
  if (settings.gpuid == kAnyDevice) values.erase("gpuid");
  return values;
}

bool is_valid_setting(const std::string& name, const SettingValue& value) {
  for (const SettingGroup& group : setting_fields()) {
    const auto field = std::ranges::find(group.fields, name, &SettingField::name);
    if (field == group.fields.end()) continue;
    const bool takes_text = std::holds_alternative<std::string TrainSettings::*>(field->member);
    if (const auto* text = std::get_if<std::string>(&value)) {
      return takes_text &&
             (field->choices.empty() || std::ranges::count(field->choices, *text) > 0);
    }
    const auto* whole = std::get_if<int64_t>(&value);
    const double number = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(value);
    return !takes_text && number >= field->lowest && number <= field->highest;
  }
  return false;
}

TrainSettings settings_from(const SettingValues& values) {
  TrainSettings settings;
  for_each_field([&]<class T>(const std::string& name, T TrainSettings::*member) {
    const auto found = values.find(name);
    if (found == values.end()) return;
    if (!is_valid_setting(name, found->second)) {
      throw Error(fmt::format("the saved setting {} cannot be {}", name, to_string(found->second)));
    }
    std::visit(
        [&]<class Stored>(const Stored& value) {
          if constexpr (std::is_arithmetic_v<T> == std::is_arithmetic_v<Stored>) {
            settings.*member = static_cast<T>(value);
          }
        },
        found->second);
  });
  return settings;
}

TrainSettings resumed_settings(const SettingValues& saved, const TrainSettings& typed,
                               const std::set<std::string>& given) {
  SettingValues merged = saved;
  for (const auto& [name, value] : values_of(typed)) {
    if (!given.contains(name)) continue;
    const auto before = saved.find(name);
    if (before == saved.end()) {
      log_info(fmt::format("{} is now {}", name, to_string(value)));
    } else if (before->second != value) {
      log_info(fmt::format("{} changes from {} to {}", name, to_string(before->second),
                           to_string(value)));
    }
    merged[name] = value;
  }
  TrainSettings settings = settings_from(merged);
  // These two found the checkpoint, wherever it was first written.
  settings.checkpoint_path = typed.checkpoint_path;
  settings.id = typed.id;
  // Nobody who has found a fault wants the rest of the run to crawl.
  settings.debug_sync = typed.debug_sync;
  return settings;
}

}  // namespace limn
