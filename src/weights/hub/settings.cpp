#include "settings.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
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
Path path_variable(const char* name, const Path& fallback) {
  const std::string value = variable(name, fallback);
  return value.starts_with("~/") ? home_folder() / value.substr(2) : Path(value);
}

bool switch_variable(const char* name) {
  const std::string value = ascii_lower_case(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

long stall_seconds() {
  constexpr double kDay = 86400;
  const std::string text = variable("HF_HUB_DOWNLOAD_TIMEOUT", "30");
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end == '\0' && seconds > 0) return std::lround(std::ceil(std::min(seconds, kDay)));
  throw Error(fmt::format(
      "HF_HUB_DOWNLOAD_TIMEOUT is '{}'; set it to a positive number of seconds, or unset it",
      text));
}

}  // namespace

Settings settings_from_environment() {
  const Path caches = path_variable("XDG_CACHE_HOME", home_folder() / ".cache");
  const Path home = path_variable("HF_HOME", caches / "huggingface");
  return {
      .cache = path_variable("HF_HUB_CACHE", path_variable("HUGGINGFACE_HUB_CACHE", home / "hub")),
      .endpoint = trimmed(variable("HF_ENDPOINT", "https://huggingface.co"), "/ "),
      .token_file = path_variable("HF_TOKEN_PATH", home / "token"),
      .certificate_file = variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE")),
      .certificate_folder = variable("SSL_CERT_DIR"),
      .stall_seconds = stall_seconds(),
      .offline = switch_variable("HF_HUB_OFFLINE")};
}

Token find_token(const Settings& settings, Progress& progress) {
  if (switch_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  const auto token_in = [](std::string text, const std::string& source) {
    // A line break would end the header that carries the token.
    std::erase_if(text, [](char c) { return c == '\r' || c == '\n'; });
    return Token{trimmed(text), source};
  };
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (Token token = token_in(variable(name), name); !token.value.empty()) return token;
  }
  std::error_code ignored;
  if (!is_regular_file(settings.token_file, ignored)) return {};
  try {
    return token_in(read_file(settings.token_file), settings.token_file);
  } catch (const Error& error) {
    // In a shared HF_HOME the file is often another user's, and public models need no token.
    progress.log(LogLevel::kWarning, fmt::format("going on without a token: {}", error.what()));
    return {};
  }
}

}  // namespace limn::hub
