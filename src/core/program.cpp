#include "limn/core/program.h"

#include <cstdlib>

namespace limn {
namespace {

std::optional<Path> find_own(std::string_view name, const char* installed_in) {
  std::error_code ignored;
  const Path beside = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const Path& folder : {beside, beside / installed_in}) {
    Path path = (folder / name).lexically_normal();
    if (exists(path, ignored)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Path> find_module(std::string_view file, const char* variable) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return find_own(file, LIMN_BIN_TO_MODULES);
}

std::optional<Path> find_recipe_folder() { return find_own("recipes", LIMN_BIN_TO_DATA); }

}  // namespace limn
