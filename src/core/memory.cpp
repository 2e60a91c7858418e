#include "limn/core/memory.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string_view>

namespace limn {
namespace {

/// Reads one value from a file of lines such as "MemAvailable:  123 kB".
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

size_t HostMemory::share_of_free(std::span<const std::vector<MemoryGroup>> processes) const {
  size_t least = available ? *available / processes.size() : std::numeric_limits<size_t>::max();
  if (address_limit) least = std::min(least, *address_limit - std::min(*address_limit, mapped));
  for (const MemoryGroup& group : groups) {
    const size_t sharers = std::ranges::count_if(processes, [&](const auto& theirs) {
      return std::ranges::find(theirs, group.id, &MemoryGroup::id) != theirs.end();
    });
    least = std::min(
        least, (group.limit - std::min(group.limit, group.used)) / std::max<size_t>(1, sharers));
  }
  return least;
}

HostMemory read_host_memory(const Path& root) {
  HostMemory memory{.available = read_field(root / "proc/meminfo", "MemAvailable:"),
                    .groups = memory_groups(root),
                    .mapped = read_field(root / "proc/self/status", "VmSize:").value_or(0)};
  // Some sandboxes show a group's limit but not its use.
  const size_t own_use = read_field(root / "proc/self/status", "RssAnon:").value_or(0);
  for (MemoryGroup& group : memory.groups) group.used = std::max(group.used, own_use);
  if (memory.available) {
    *memory.available += read_field(root / "proc/meminfo", "SwapFree:").value_or(0);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    memory.address_limit = limit.rlim_cur;
  }
  return memory;
}

}  // namespace limn
