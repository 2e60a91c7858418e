#include "limn/core/program.h"

#include <dlfcn.h>
#include <cstdlib>

namespace limn {
namespace {

/// The folder of liblimn.so, if this code is running in it and not in the program.
std::optional<Path> library_folder() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&library_folder), &info) == 0) return std::nullopt;
  const Path file = info.dli_fname;
  if (!file.filename().string().starts_with("liblimn.so")) return std::nullopt;
  return file.parent_path();
}

std::optional<Path> find_own(std::string_view name, const char* from_program) {
  std::error_code ignored;
  const std::optional<Path> library = library_folder();
  const Path beside =
      library.value_or(std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path());
  for (const Path& folder : {beside, beside / (library ? "limn" : from_program)}) {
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
