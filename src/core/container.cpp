#include "limn/core/container.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <utility>

namespace limn {
namespace {

/// Version 1 writes "no limit" as a number near 2^63.
constexpr size_t kNoLimit = size_t{1} << 60;

struct Group {
  Path folder;
  bool unified = false;  ///< Whether this is cgroup version 2.
  bool own = false;      ///< Whether this is the innermost visible group.
};

bool lists(const std::string& list, const std::string& name) {
  return (',' + list + ',').find(',' + name + ',') != std::string::npos;
}

/// Returns the hierarchy's mount point, and the path of `group` below it. A container often has
/// only its own part of the hierarchy mounted.
std::pair<Path, Path> locate(const Path& root, const std::string& controller, bool unified,
                             const Path& group) {
  std::pair<Path, Path> found{Path("sys/fs/cgroup") / (unified ? "" : controller),
                              group.relative_path()};
  std::ifstream lines(root / "proc/self/mountinfo");
  for (std::string line; std::getline(lines, line);) {
    // A line reads "<3 numbers> <top> <mount point> ... - <type> <source> <options>".
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    if (fields.size() < 10 || fields.end()[-3] != (unified ? "cgroup2" : "cgroup")) continue;
    if (!unified && !lists(fields.back(), controller)) continue;
    const Path below = group.lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    // A later mount may cover an earlier one.
    found = {Path(fields[4]).relative_path(), below == "." ? Path() : below};
  }
  return found;
}

/// This process's group for `controller`, and then each group above it.
std::vector<Group> groups_of(const Path& root, const std::string& controller) {
  std::vector<Group> groups;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    // A line reads "<number>:<controllers, with commas>:<group>".
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const bool unified = line.starts_with("0::");
    if (!unified && !lists(line.substr(first, second - first), controller)) continue;
    auto [top, group] = locate(root, controller, unified, line.substr(second + 1));
    bool own = true;
    for (bool more = true; more; group = group.parent_path()) {
      const Path folder = root / top / group;
      if (std::error_code ignored; is_directory(folder, ignored))
        groups.push_back({folder, unified, std::exchange(own, false)});
      more = !group.empty();
    }
  }
  return groups;
}

/// Returns `otherwise` if the file is missing or says "max".
size_t read_number(const Path& file, size_t otherwise) {
  size_t number = 0;
  return std::ifstream(file) >> number ? number : otherwise;
}

void add_memory_limits(const Group& group, std::vector<MemoryGroup>& limits) {
  const Path& folder = group.folder;
  std::map<std::string, size_t> counts{{"hierarchical_memory_limit", kNoLimit}};
  std::ifstream lines(folder / "memory.stat");
  for (std::string name; lines >> name;) lines >> counts[name];
  // The counters "file" and "cache" would overstate what can be reclaimed, because they include
  // tmpfs and shared memory.
  const size_t caches =
      group.unified ? counts["active_file"] + counts["inactive_file"] + counts["slab_reclaimable"]
                    : counts["total_active_file"] + counts["total_inactive_file"];
  struct stat status {};
  stat(folder.c_str(), &status);
  const auto add = [&](size_t limit, const char* usage_file) {
    const size_t usage = read_number(folder / usage_file, 0);
    if (limit < kNoLimit) limits.push_back({status.st_ino, limit, usage - std::min(usage, caches)});
  };
  const auto limit_in = [&](const char* file) { return read_number(folder / file, kNoLimit); };

  if (group.unified) {
    // Above memory.high the kernel kills nothing, but slows the group almost to a halt.
    add(std::min(limit_in("memory.max"), limit_in("memory.high")), "memory.current");
  } else if (group.own || read_number(folder / "memory.use_hierarchy", 1) != 0) {
    // The hierarchical limit is the least of all above, even of groups that a container hides.
    add(std::min(limit_in("memory.limit_in_bytes"), counts["hierarchical_memory_limit"]),
        "memory.usage_in_bytes");
    add(limit_in("memory.memsw.limit_in_bytes"), "memory.memsw.usage_in_bytes");
  }
}

}  // namespace

std::vector<MemoryGroup> memory_groups(const Path& root) {
  std::vector<MemoryGroup> limits;
  for (const Group& group : groups_of(root, "memory")) add_memory_limits(group, limits);
  return limits;
}

std::optional<int> cores_in_quota(const Path& root) {
  std::optional<int> least;
  for (const Group& group : groups_of(root, "cpu")) {
    // The absence of a quota is written as "max" in version 2, and as -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    if (group.unified) {
      std::ifstream(group.folder / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(group.folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group.folder / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    const int cores = static_cast<int>(std::max<int64_t>(1, quota / period));
    least = std::min(least.value_or(cores), cores);
  }
  return least;
}

}  // namespace limn
