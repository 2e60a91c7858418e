#include "settings.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "limn/core/error.h"
#include "text.h"

namespace limn::hub {
namespace {

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

Path home_folder() {
  const passwd* user = ::getpwuid(::getuid());
  return variable("HOME", user != nullptr ? user->pw_dir : ".");
}

/// A tilde that was set in a Dockerfile or in quotes has not been expanded by any shell.
Path folder_variable(const char* name, const Path& fallback) {
  const std::string value = variable(name, fallback);
  return value.starts_with("~/") ? home_folder() / value.substr(2) : Path(value);
}

Path cache_folder() {
  const Path caches = folder_variable("XDG_CACHE_HOME", home_folder() / ".cache");
  const Path hub_home = folder_variable("HF_HOME", caches / "huggingface");
  return folder_variable("HF_HUB_CACHE",
                         folder_variable("HUGGINGFACE_HUB_CACHE", hub_home / "hub"));
}

bool switch_variable(const char* name) {
  const std::string value = ascii_lower_case(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::duration<double> stall_limit() {
  const std::string text = variable("HF_HUB_DOWNLOAD_TIMEOUT", "30");
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end == '\0' && seconds > 0) return std::chrono::duration<double>(seconds);
  throw Error(fmt::format(
      "HF_HUB_DOWNLOAD_TIMEOUT is '{}'; set it to a positive number of seconds, or unset it",
      text));
}

}  // namespace

Settings settings_from_environment() {
  return {.cache = cache_folder(),
          .endpoint = trimmed(variable("HF_ENDPOINT", "https://huggingface.co"), "/ "),
          .token = trimmed(variable("HF_TOKEN")),
          .certificate_file = variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE")),
          .certificate_folder = variable("SSL_CERT_DIR"),
          .stall_limit = stall_limit(),
          .offline = switch_variable("HF_HUB_OFFLINE")};
}

}  // namespace limn::hub
