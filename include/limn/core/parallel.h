#pragma once

#include <cstdint>
#include <functional>

namespace limn {

/// The cores that this process may run on, or fewer under a container's quota.
int available_cores();

/// Calls `body(i)` for each i in [0, count) on `threads` threads (0: all cores), for coarse work
/// such as decoding files. The first exception stops the rest and is thrown again here.
void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& body);

}  // namespace limn
