// The limits of this process's control groups, of either version, from /proc and /sys under `root`.
// One may be set on any group above ours, and the tightest counts.
#pragma once

#include <cstddef>
#include <optional>

#include "limn/core/file.h"

namespace limn {

std::optional<size_t> container_memory_limit(const Path& root = "/");

/// How many threads the CPU quota keeps busy. A part of a core does not count, beyond the first:
/// the threads of a step wait for each other, so throttling one stalls them all.
std::optional<int> cores_in_quota(const Path& root = "/");

}  // namespace limn
