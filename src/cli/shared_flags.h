// Flags that several commands have.
#pragma once

#include "flags.h"
#include "limn/data/caption_file.h"
#include "limn/train/run_request.h"

namespace limn::cli {

/// The flags that say how to read a file of captions.
void add_reading_flags(Flags& flags, ReadOptions& options);

void add_setting_flags(Flags& flags, const SettingGroup& group, TrainSettings& settings);

/// Adds all of train's flags, and parses. False if it printed the help instead.
bool parse_run_flags(Flags& flags, const std::vector<std::string>& arguments, RunRequest& request);

}  // namespace limn::cli
