#pragma once

#include <array>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn {

/// A JSON object that a model's publisher wrote. Its complaints name the file and the key.
class ConfigFile {
 public:
  /// For each key, the JSON texts of the values that limn can run.
  using FixedKeys = std::map<std::string, std::vector<std::string>>;

  explicit ConfigFile(const Path& path);

  const Path& path() const { return path_; }
  const nlohmann::json& root() const { return *root_; }
  /// Null means "not set".
  bool has(const std::string& key) const;
  ConfigFile section(const std::string& key) const;

  /// A boolean is 0 or 1.
  double number(const std::string& key, double fallback) const;
  /// A whole number from 1 up.
  int64_t size(const std::string& key, int64_t fallback) const;
  std::string text(const std::string& key) const;
  /// Times `scale`. One number stands for all three channels.
  std::array<double, 3> channels(const std::string& key, double scale) const;

  void require_agreement(const FixedKeys& keys) const;
  /// Refuses a key that is switched on, unless it matches one of `known`, with the shell's
  /// wildcards. Null, false, 0 and anything empty count as off.
  void require_known(const std::vector<std::string>& known) const;
  /// Throws UnsupportedModel.
  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const;

 private:
  Path path_;
  std::string prefix_;
  std::shared_ptr<const nlohmann::json> root_;
};

/// Writes it indented, for people to read too.
void write_json_file(const Path& path, const nlohmann::json& value);

}  // namespace limn
