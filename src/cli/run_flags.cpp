#include "run_flags.h"

#include <algorithm>

#include "shared_flags.h"

namespace limn::cli {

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
  const auto settings = settings_of(request);
  if (flags.from_config("warmup_iters") && settings.schedule.max_warmup_share < 1)
    request.to_fit.insert(request.given.extract("warmup_iters"));
  if (flags.from_config("batch_size") && settings.schedule.min_epoch_steps > 0)
    request.to_fit.insert(request.given.extract("batch_size"));
  const bool wants_scores = !settings.validation.references.empty() ||
                            !settings.validation.meteor_jar.empty() ||
                            settings.schedule.self_critical_after >= 0;
  if (wants_scores) request.given.try_emplace("language_eval", int64_t{1});
  return request;
}

}  // namespace limn::cli
