// Reads this process's cgroup limits, version 1 or 2, from /proc and /sys under `root`. A limit may
// be set on any ancestor group, and the tightest one applies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "limn/core/file.h"

namespace limn {

struct MemoryGroup {
  uint64_t id = 0;  ///< The same in every process of this machine that is under this limit.
  size_t limit = 0;
  /// The memory that the group's processes use, less the caches that the kernel can reclaim.
  size_t used = 0;
};

/// Each limit on this process's memory, from its own group upwards.
std::vector<MemoryGroup> memory_groups(const Path& root = "/");

/// The CPU quota in whole cores, rounded down but at least 1. The threads of a training step wait
/// for each other, so throttling one of them would stall them all.
std::optional<int> cores_in_quota(const Path& root = "/");

}  // namespace limn
