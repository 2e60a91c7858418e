#include "limn/core/program.h"

#include <dlfcn.h>
#include <cstdlib>

namespace limn {
namespace {

/// The folder of liblimn.so or of the Python module, if this code is running in it and not in the
/// program.
std::optional<Path> library_folder() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&library_folder), &info) == 0) return std::nullopt;
  const Path file = info.dli_fname;
  const std::string name = file.filename();
  if (!name.starts_with("liblimn.so") && !name.starts_with("_limn.")) return std::nullopt;
  return file.parent_path();
}

std::optional<Path> find_own(std::string_view name, const char* from_program) {
  std::error_code ignored;
  const Path beside = own_folder();
  // The Python module lies at the top of an installation, and liblimn.so beside its modules'
  // folder.
  for (const Path& folder :
       {beside, beside / from_program, beside / "limn", beside / "bin" / from_program}) {
    Path path = (folder / name).lexically_normal();
    if (exists(path, ignored)) return path;
  }
  return std::nullopt;
}

}  // namespace

Path own_folder() {
  std::error_code ignored;
  return library_folder().value_or(
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path());
}

std::optional<Path> find_module(std::string_view file, const char* variable) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return find_own(file, LIMN_BIN_TO_MODULES);
}

std::optional<Path> find_recipe_folder() { return find_own("recipes", LIMN_BIN_TO_DATA); }

}  // namespace limn
