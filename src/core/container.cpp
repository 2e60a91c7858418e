#include "limn/core/container.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <string>

namespace limn {
namespace {

using ReadLimit = std::function<std::optional<int64_t>(const Path& group, bool unified)>;

/// Inside a container, our group is often mounted as the top one.
std::optional<int64_t> tightest(const Path& root, const std::string& controller,
                                const ReadLimit& read) {
  std::optional<int64_t> least;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    // It reads "<number>:<controllers, with commas>:<group>".
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string controllers = ',' + line.substr(first, second - first) + ',';
    const bool unified = line.starts_with("0::");
    if (!unified && controllers.find(',' + controller + ',') == std::string::npos) continue;
    const Path top = root / "sys/fs/cgroup" / (unified ? "" : controller);
    Path group = Path(line.substr(second + 1)).relative_path();
    for (bool more = true; more; group = group.parent_path()) {
      if (const auto limit = read(top / group, unified)) {
        least = std::min(least.value_or(*limit), *limit);
      }
      more = !group.empty();
    }
  }
  return least;
}

}  // namespace

std::optional<size_t> container_memory_limit(const Path& root) {
  return tightest(root, "memory", [](const Path& group, bool unified) -> std::optional<int64_t> {
    constexpr int64_t kNoLimit = int64_t{1} << 60;
    std::ifstream file(group / (unified ? "memory.max" : "memory.limit_in_bytes"));
    if (int64_t limit = 0; file >> limit && limit < kNoLimit) return limit;
    return std::nullopt;
  });
}

std::optional<int> cores_in_quota(const Path& root) {
  return tightest(root, "cpu", [](const Path& group, bool unified) -> std::optional<int64_t> {
    // No quota is "max" in the one version, and -1 in the other.
    int64_t quota = 0;
    int64_t period = 0;
    if (unified) {
      std::ifstream(group / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return std::max<int64_t>(1, quota / period);
  });
}

}  // namespace limn
