#include "limn/weights/config_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>
#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn {

using nlohmann::json;

ConfigFile::ConfigFile(const Path& path) : path_(path) {
  const std::string text = read_file(path);
  require_shallow_json(text, path.string());
  try {
    root_ = std::make_shared<json>(json::parse(text).get<json::object_t>());
  } catch (const json::exception& error) {
    throw Error(fmt::format("{} cannot be used: {:.200}", path.string(), error.what()));
  }
}

bool ConfigFile::has(const std::string& key) const {
  return root().contains(key) && !root()[key].is_null();
}

ConfigFile ConfigFile::section(const std::string& key) const {
  if (!has(key) || !root()[key].is_object()) refuse(key, "where an object is expected");
  ConfigFile inner = *this;
  inner.root_ = {root_, &root()[key]};
  inner.prefix_ = key + ".";
  return inner;
}

double ConfigFile::number(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  if (root()[key].is_boolean()) return root()[key].get<bool>() ? 1 : 0;
  if (!root()[key].is_number()) refuse(key, "where a number or a boolean is expected");
  return root()[key];
}

int64_t ConfigFile::size(const std::string& key, int64_t fallback) const {
  constexpr double kLargest = 1 << 24;
  const double value = number(key, static_cast<double>(fallback));
  if (value < 1 || value > kLargest || value != std::floor(value))
    refuse(key, "where a size is expected");
  return static_cast<int64_t>(value);
}

std::string ConfigFile::text(const std::string& key) const {
  if (!has(key) || !root()[key].is_string()) refuse(key, "where a text is expected");
  return root()[key];
}

std::array<double, 3> ConfigFile::channels(const std::string& key, double scale) const {
  json values = root().value(key, json());
  if (!values.is_array()) values = json::array({values});
  std::array<double, 3> result{};
  for (size_t c = 0; c < result.size(); ++c) {
    const bool fits = values.size() == 1 || values.size() == result.size();
    if (!fits || !values[c % values.size()].is_number())
      refuse(key, "where one number or three are expected");
    result[c] = scale * values[c % values.size()].get<double>();
    if (!std::isfinite(static_cast<float>(result[c]))) refuse(key, "which is out of range");
  }
  return result;
}

void ConfigFile::require_agreement(const FixedKeys& keys) const {
  for (const auto& [key, texts] : keys) {
    if (!has(key)) continue;
    const json& value = root()[key];
    if (std::ranges::any_of(texts, [&](const auto& text) { return json::parse(text) == value; }))
      continue;
    refuse(key, texts.empty() ? "which limn does not support"
                              : fmt::format("and limn runs these weights only with {}",
                                            fmt::join(texts, " or ")));
  }
}

void ConfigFile::require_known(const std::vector<std::string>& known) const {
  for (const auto& item : root().items()) {
    const json& value = item.value();
    if (value.empty() || value == false || value == 0 || value == json("")) continue;
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), item.key().c_str(), 0) == 0;
    };
    if (std::ranges::none_of(known, matches)) refuse(item.key(), "which limn does not support");
  }
}

void ConfigFile::refuse(const std::string& key, const std::string& reason) const {
  const std::string value = has(key) ? root()[key].dump(-1, ' ', true) : "missing";
  throw UnsupportedModel(fmt::format("{} cannot be used: its {}{} is {:.100}, {}", path_.string(),
                                     prefix_, key, value, reason));
}

void write_json_file(const Path& path, const json& value) {
  write_file_atomically(path, value.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
}

}  // namespace limn
