#include "limn/doctor/machine.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string_view>
#include <vector>

namespace limn::doctor {
namespace {

namespace fs = std::filesystem;

bool present(const Path& path) { return access(path.c_str(), F_OK) == 0; }

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

/// Such as "580.65.06".
bool is_driver_version(std::string_view text) {
  return consists_of(text, "0123456789.") && text.find('.') != std::string_view::npos;
}

std::string kernel_driver_version(const Path& root) {
  std::ifstream words(root / "proc/driver/nvidia/version");
  for (std::string word; words >> word;) {
    if (is_driver_version(word)) return word;
  }
  return "";
}

std::string library_driver_version(const Path& library) {
  const std::string name = library.filename();
  const std::string ending = name.substr(std::min(name.size(), std::size("libcuda.so.") - 1));
  // WSL's is libcuda.so.1.1.
  return is_driver_version(ending) && ending.find('.') >= 3 ? ending : "";
}

void check_nodes(Check& check, const Path& root) {
  for (const char* name : {"dev/nvidiactl", "dev/nvidia-uvm"}) {
    const Path node = root / name;
    if (!present(node) || access(node.c_str(), R_OK | W_OK) == 0) continue;
    check.fail(node.string() + " is closed to this user",
               "join the group that owns it, or ask the scheduler for a GPU");
  }
}

}  // namespace

std::optional<Path> find_driver_library() {
  // The CUDA module would load it next, so it is left open.
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  link_map* entry = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &entry) != 0) return std::nullopt;
  std::error_code ignored;
  return fs::weakly_canonical(entry->l_name, ignored);
}

Check check_driver(const std::optional<Path>& library, const Path& root) {
  Check check{"driver"};
  const std::string kernel = kernel_driver_version(root);
  const bool has_nodes = present(root / "dev/nvidiactl") || present(root / "dev/dxg");
  if (!library && kernel.empty() && !has_nodes) {
    return check.warn("there is no NVIDIA driver", "for a GPU, install one");
  }
  if (!library) {
    return check.fail("the kernel has NVIDIA's driver, but libcuda.so.1 does not load",
                      "start the container with --gpus all, or install the driver's libraries");
  }
  check.note(library->string());
  if (library->parent_path().filename() == "stubs") {
    return check.fail("that is the toolkit's stub", "take its folder out of LD_LIBRARY_PATH");
  }
  if (!has_nodes) {
    return check.fail(kernel.empty() ? "no kernel module is loaded" : "there is no /dev/nvidiactl",
                      "start the container with --gpus all, ask the scheduler for a GPU, or run "
                      "nvidia-smi as root, which loads the module");
  }
  check_nodes(check, root);
  if (kernel.empty()) return check;
  check.note("kernel module " + kernel);
  // NVIDIA's forward-compatibility package is meant to be newer than the kernel's.
  const bool compatibility = library->native().find("/compat") != std::string::npos;
  if (const std::string user = library_driver_version(*library);
      !user.empty() && user != kernel && !compatibility) {
    check.fail("the two differ, as after an update of the driver", "reboot");
  }
  return check;
}

Check check_visible_devices(int64_t gpuid) {
  Check check{"visible_devices"};
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  if (value == nullptr) return check.note("CUDA_VISIBLE_DEVICES is not set, so no GPU is hidden");
  check.note(fmt::format("CUDA_VISIBLE_DEVICES is '{}'", value));

  const std::string advice =
      "list GPUs by number or UUID with commas between, as in 0,2, or unset it";
  std::set<std::string> named;
  std::istringstream list(value);
  for (std::string entry; std::getline(list, entry, ',');) {
    entry.erase(0, entry.find_first_not_of(' '));
    if (!consists_of(entry, "0123456789") && !entry.starts_with("GPU-") &&
        !entry.starts_with("MIG-")) {
      check.warn(fmt::format("'{}' names no GPU, which hides all from there on", entry), advice);
      break;
    }
    if (!named.insert(entry).second) return check.fail(entry + " is listed twice", advice);
  }
  if (named.empty() && check.status == Status::kOk) check.warn("that hides every GPU", advice);
  if (gpuid >= std::ssize(named)) {
    check.fail(fmt::format("it leaves {} visible, so there is no GPU {}", named.size(), gpuid),
               "``gpuid`` counts the visible ones, from 0");
  }
  return check;
}

Check check_jit_cache() {
  constexpr size_t kLeastRoom = size_t{256} << 20;
  Check check{"jit_cache"};
  if (const char* off = std::getenv("CUDA_CACHE_DISABLE"); off != nullptr && *off == '1') {
    return check.note("turned off by CUDA_CACHE_DISABLE");
  }
  const char* chosen = std::getenv("CUDA_CACHE_PATH");
  const char* home = std::getenv("HOME");
  const Path folder =
      chosen != nullptr ? chosen : Path(home != nullptr ? home : "/") / ".nv/ComputeCache";
  const Path existing = nearest_existing(folder);
  const std::string advice = "set CUDA_CACHE_PATH to a folder of your own, or CUDA_CACHE_DISABLE=1";
  check.note("the driver keeps compiled kernels in " + folder.string());

  struct stat status {};
  std::error_code error;
  if (stat(existing.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    check.warn(existing.string() + " is not a folder", advice);
  } else if (existing == fs::absolute(folder, error) && status.st_uid != geteuid()) {
    check.warn(fmt::format("it belongs to user {}, as after a run with sudo", status.st_uid),
               advice);
  } else if (access(existing.c_str(), W_OK | X_OK) != 0) {
    check.warn(existing.string() + " cannot be written to", advice);
  } else if (const auto room = fs::space(existing, error).available; room < kLeastRoom) {
    check.warn(fmt::format("only {} is free there", describe_bytes(room)), advice);
  }
  return check;
}

Check check_host_memory(const HostMemory& memory) {
  Check check{"host_memory"};
  check.note(memory.available ? describe_bytes(*memory.available) + " available"
                              : "the system does not say what is available");
  const auto tightest = std::ranges::min_element(memory.groups, {}, [](const MemoryGroup& group) {
    return group.limit - std::min(group.limit, group.used);
  });
  if (tightest != memory.groups.end()) {
    check.note(fmt::format("the container or job may use {}, and its processes hold {}",
                           describe_bytes(tightest->limit), describe_bytes(tightest->used)));
  }
  if (memory.address_limit) {
    check.warn(fmt::format("the address space is limited to {}, and CUDA reserves far more of it "
                           "than it uses",
                           describe_bytes(*memory.address_limit)),
               "for a GPU, run ulimit -v unlimited");
  }
  if (memory.free() < size_t{2} << 30) {
    check.warn("NVIDIA's libraries or a full-size VGG on the CPU may need more",
               "close other programs, or raise the job's memory limit");
  }
  return check;
}

Path nearest_existing(const Path& path) {
  std::error_code ignored;
  Path found = fs::absolute(path.empty() ? "." : path, ignored);
  while (!present(found) && found.has_relative_path()) found = found.parent_path();
  return found;
}

}  // namespace limn::doctor
