// The flags of train, which doctor and bench take too.
#pragma once

#include <optional>

#include "flags.h"
#include "limn/models/registry.h"
#include "limn/train/run_settings.h"

namespace limn::cli {

/// Every setting of a run and of its model, at its default until something is assigned.
class RunFields {
 public:
  /// In the sections of the help text.
  std::vector<FieldGroup> groups();
  Fields fields();

 private:
  RunSettings run_;
  AllModelFields model_;
};

/// For data of another task than captioning, the values of the recipe that has its name.
FieldValues task_defaults(Flags& flags, const Fields& fields, const FieldValues& given);

/// Adds all of train's flags, and parses. Returns nothing if it printed the help instead.
std::optional<RunRequest> parse_run_flags(Flags& flags, const std::vector<std::string>& arguments);

}  // namespace limn::cli
