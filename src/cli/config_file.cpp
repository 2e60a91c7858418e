#include "config_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>

#include "limn/core/error.h"
#include "limn/core/program.h"

namespace limn::cli {
namespace {

[[noreturn]] void reject(const std::string& file, const toml::source_region& place,
                         std::string_view fault) {
  throw UsageError(fmt::format("{}, line {}: {}", file, place.begin.line, fault));
}

std::string as_typed(const std::string& file, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* count = node.as_integer()) return std::to_string(count->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* on = node.as_boolean()) return on->get() ? "1" : "0";
  reject(file, node.source(), "a flag's value is a number, a text in quotes, true or false");
}

void collect(const std::string& file, const toml::table& table, std::vector<ConfigEntry>& entries) {
  for (const auto& [key, node] : table) {
    if (const toml::table* section = node.as_table()) {
      collect(file, *section, entries);
      continue;
    }
    ConfigEntry entry{std::string(key.str()), {}, static_cast<int>(node.source().begin.line)};
    std::ranges::replace(entry.name, '-', '_');
    if (std::ranges::count(entries, entry.name, &ConfigEntry::name) > 0) {
      reject(file, node.source(), entry.name + " is set twice");
    }
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) entry.values.push_back(as_typed(file, item));
    } else {
      entry.values.push_back(as_typed(file, node));
    }
    entries.push_back(std::move(entry));
  }
}

/// A file, or else one of the recipes that come with limn.
std::string read_config(const std::string& name) {
  std::set<std::string> recipes;
  if (std::error_code ignored;
      !std::filesystem::exists(name, ignored) || std::filesystem::is_directory(name, ignored)) {
    for (const auto& entry :
         std::filesystem::directory_iterator(find_recipe_folder().value_or(""), ignored)) {
      if (entry.path().stem() == name || entry.path().filename() == name)
        return read_file(entry.path());
      recipes.insert(entry.path().stem());
    }
  }
  try {
    return read_file(name);
  } catch (const Error& error) {
    const std::string others = fmt::format("; limn's own recipes are {}", fmt::join(recipes, ", "));
    throw UsageError(fmt::format("--config: {}{}", error.what(), recipes.empty() ? "" : others));
  }
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& file) {
  const std::string text = read_config(file);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw UsageError(fmt::format("{} is in UTF-16; TOML files must be saved as UTF-8", file));
  }
  std::vector<ConfigEntry> entries;
  try {
    collect(file, toml::parse(text), entries);
  } catch (const toml::parse_error& error) {
    reject(file, error.source(),
           fmt::format("this is not TOML, whose lines read name = 1 or name = \"text\" ({})",
                       error.description()));
  }
  return entries;
}

}  // namespace limn::cli
