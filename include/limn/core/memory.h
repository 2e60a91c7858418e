#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/container.h"
#include "limn/core/file.h"

namespace limn {

/// For messages: "12.5 MiB", "3.20 GiB".
std::string describe_bytes(size_t bytes);

struct HostMemory {
  std::optional<size_t> available;  ///< What the system could hand out now, with its swap.
  std::vector<MemoryGroup> groups;
  std::optional<size_t> address_limit;  ///< ulimit -v
  size_t mapped = 0;

  /// How much more this process may take before it meets the first of those limits.
  size_t free() const { return share_of_free({&groups, 1}); }
  /// As `free`, when several processes are about to take equal parts of each limit that they share.
  /// `processes` holds the `groups` of every such process on this machine, this one included.
  size_t share_of_free(std::span<const std::vector<MemoryGroup>> processes) const;
};

/// Reads the figures from /proc and /sys under `root`.
HostMemory read_host_memory(const Path& root = "/");

}  // namespace limn
