#include "limn/core/memory.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string_view>

#include "limn/core/container.h"

namespace limn {
namespace {

/// From a file of lines such as "MemAvailable:  123 kB".
std::optional<size_t> read_field(const Path& file, std::string_view name) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name)) return 1024 * std::strtoull(&line[name.size()], nullptr, 10);
  }
  return std::nullopt;
}

}  // namespace

std::string describe_bytes(size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

size_t HostMemory::free() const {
  const auto left = [](const std::optional<size_t>& limit, size_t used) {
    return limit ? *limit - std::min(*limit, used) : std::numeric_limits<size_t>::max();
  };
  return std::min(
      {left(available, 0), left(container_limit, resident), left(address_limit, mapped)});
}

HostMemory read_host_memory(const Path& root) {
  HostMemory memory{.available = read_field(root / "proc/meminfo", "MemAvailable:"),
                    .container_limit = container_memory_limit(root),
                    .resident = read_field(root / "proc/self/status", "RssAnon:").value_or(0),
                    .mapped = read_field(root / "proc/self/status", "VmSize:").value_or(0)};
  if (memory.available) {
    *memory.available += read_field(root / "proc/meminfo", "SwapFree:").value_or(0);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    memory.address_limit = limit.rlim_cur;
  }
  return memory;
}

}  // namespace limn
