#include "library_search.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/error.h"
#include "limn/core/program.h"
#include "limn/core/subprocess.h"

namespace limn {
namespace {

using Paths = std::vector<Path>;

Paths split_at_colons(const std::string& text) {
  std::istringstream list(text);
  Paths folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

Paths folders_in(const char* variable) {
  const char* value = std::getenv(variable);
  return split_at_colons(value != nullptr ? value : "");
}

/// Lists a folder in descending order of name, which mostly puts newer versions first.
Paths entries_of(const Path& folder, std::string_view prefix = "") {
  Paths entries;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    if (at->path().filename().native().starts_with(prefix)) entries.push_back(at->path());
  }
  std::ranges::sort(entries, std::greater());
  return entries;
}

void append(Paths& to, const Paths& more) { to.insert(to.end(), more.begin(), more.end()); }

Paths python_prefixes() {
  Paths prefixes = folders_in("VIRTUAL_ENV");
  append(prefixes, folders_in("CONDA_PREFIX"));
  for (const Path& folder : folders_in("PATH")) {
    std::error_code ignored;
    const Path python = folder / "python3";
    if (!exists(python, ignored)) continue;
    // A virtual environment's interpreter is a link out of it, and a shortcut is a link into one.
    prefixes.push_back(folder / "..");
    prefixes.push_back(weakly_canonical(python, ignored).parent_path() / "..");
    if (folder.filename() == "shims") append(prefixes, entries_of(folder / "../versions"));
  }
  for (const Path& home : folders_in("HOME")) prefixes.push_back(home / ".local");
  prefixes.emplace_back("/usr/local");
  return prefixes;
}

Paths site_packages(const Paths& prefixes) {
  Paths sites = folders_in("PYTHONPATH");
  // A limn that pip installed is in its environment, whether or not that has been activated.
  for (Path folder = own_folder(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.native().ends_with("-packages")) sites.push_back(folder);
  }
  for (const Path& prefix : prefixes) {
    for (const char* lib : {"lib", "lib64"}) {
      for (const Path& python : entries_of(prefix / lib, "python3")) {
        append(sites, {python / "site-packages", python / "dist-packages"});
      }
    }
  }
  return sites;
}

/// Asks `python3` for its site-packages folders. If it is a wrapper script, its own path says
/// nothing about its environment.
Paths ask_python_for_sites() {
  try {
    const Progress uncancelled;
    Subprocess python({"python3", "-c", "import sys; print(':'.join(sys.path))"},
                      std::chrono::seconds(20), uncancelled);
    return split_at_colons(python.read_line());

  } catch (const Error&) {
    return {};
  }
}

struct Product {
  std::string_view file;
  std::string_view name;
  std::string_view wheel;
};
constexpr std::array kProducts{
    Product{"libcudart.", "the CUDA runtime", "nvidia-cuda-runtime"},
    Product{"libcublas", "cuBLAS", "nvidia-cublas"}, Product{"libcudnn", "cuDNN", "nvidia-cudnn"},
    Product{"libnvrtc", "NVRTC", "nvidia-cuda-nvrtc"}, Product{"libnccl", "NCCL", "nvidia-nccl"}};

/// Returns the library folders of CUDA toolkits and of Python environments, likeliest first.
Paths nvidia_library_folders(const Paths& sites) {
  Paths roots;
  for (const char* variable :
       {"CUDNN_ROOT", "NCCL_ROOT", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    append(roots, folders_in(variable));
  }
  for (const Path& site : sites) {
    append(roots, entries_of(site / "nvidia"));
    roots.push_back(site / "torch");
  }
  append(roots, entries_of("/usr/local", "cuda"));

  Paths folders;
  for (const Path& root : roots) {
    for (const char* lib : {"lib", "lib64"}) {
      std::error_code error;
      const Path folder = canonical(root / lib, error);
      if (!error && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
  }
  return folders;
}

std::string explain_missing_library(const std::string& library, const Paths& searched) {
  const auto* product = std::ranges::find_if(
      kProducts, [&](const Product& p) { return library.starts_with(p.file); });
  const bool known = product != kProducts.end();
  std::string text = fmt::format("the CUDA module needs {}{}, which was not found", library,
                                 known ? fmt::format(" ({})", product->name) : "");

  Paths folders = folders_in("LD_LIBRARY_PATH");
  append(folders, searched);
  for (const Path& folder : folders) {
    const Paths others = entries_of(folder, library.substr(0, library.find(".so")) + ".so.");
    if (others.empty()) continue;
    text += fmt::format(" (only another version, {})", others.back().string());
    break;
  }
  return text + fmt::format(
                    "; add its folder to LD_LIBRARY_PATH, {}or build again with scripts/build.sh "
                    "--with-cuda",
                    known ? fmt::format("activate a Python environment with PyTorch or NVIDIA's {} "
                                        "wheel, ",
                                        product->wheel)
                          : "");
}

Path find_nvidia_library(const std::string& library) {
  Paths sites = site_packages(python_prefixes());
  const auto search = [&]() -> std::optional<Path> {
    std::error_code ignored;
    for (const Path& folder : nvidia_library_folders(sites)) {
      if (exists(folder / library, ignored)) return folder / library;
    }
    return std::nullopt;
  };
  if (const auto file = search()) return *file;
  // Starting Python takes a moment, so it comes last.
  append(sites, ask_python_for_sites());
  if (const auto file = search()) return *file;
  throw Error(explain_missing_library(library, nvidia_library_folders(sites)));
}

void* open_supplying(const Path& file, std::set<std::string>& supplied) {
  constexpr std::string_view kDriverName = "libcuda.so.1";
  for (;;) {
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    // dlerror() reads "<file>: <what is wrong with it>", and names a file that was found by its
    // path.
    const std::string reason = dlerror();
    const std::string culprit = reason.substr(0, reason.find(": "));
    if (culprit == kDriverName) {
      throw Error(fmt::format(
          "no NVIDIA driver was found ({} is missing); install one, or start the container with "
          "--gpus all",
          kDriverName));
    }
    if (Path(culprit).has_parent_path() || !supplied.insert(culprit).second) {
      throw Error(fmt::format(
          "cannot load {} ({}); it is damaged, or a library that it needs is too old. Check "
          "LD_LIBRARY_PATH, or build again with scripts/build.sh --with-cuda",
          file.string(), reason));
    }
    open_supplying(find_nvidia_library(culprit), supplied);
  }
}

}  // namespace

void* open_library(const Path& file) {
  std::set<std::string> supplied;
  return open_supplying(file, supplied);
}

}  // namespace limn
