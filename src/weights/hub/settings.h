#pragma once

#include <string>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn::hub {

/// What the environment says about the hub, read as huggingface_hub reads it.
struct Settings {
  Path cache;
  std::string endpoint;  ///< Without a trailing slash.
  Path token_file;
  std::string certificate_file;
  std::string certificate_folder;
  long stall_seconds = 0;
  bool offline = false;
};

Settings settings_from_environment();

struct Token {
  std::string value;   ///< Empty if there is none.
  std::string source;  ///< The variable or the file that holds it.
};

/// HF_TOKEN, or else the token that `hf auth login` saved.
Token find_token(const Settings& settings, Progress& progress);

}  // namespace limn::hub
