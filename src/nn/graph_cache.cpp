#include "limn/nn/graph_cache.h"

#include <fmt/format.h>

#include "limn/core/error.h"

namespace limn::nn {

void GraphCache::run(std::vector<int64_t> key, const std::function<void()>& work) {
  if (!enabled_) return work();
  // A recording's temporaries lie wherever the arena had room when it was made.
  key.push_back(static_cast<int64_t>(device_.arena().bytes_in_use()));
  if (const auto known = graphs_.find(key); known != graphs_.end()) {
    return known->second->replay();
  }
  // This run makes the plans and takes the memory, neither of which a recording may do.
  work();
  try {
    if (auto recording = device_.backend().capture(work)) {
      graphs_[key] = std::move(recording);
      return;
    }
  } catch (const DeviceError& error) {
    // Nothing ran, so nothing is lost. This call throws if it is the card that has failed.
    device_.backend().wait();
    log_(LogLevel::kWarning,
         fmt::format("going on more slowly, as with ``cuda_graphs`` 0: {}", error.what()));
  }
  enabled_ = false;
}

}  // namespace limn::nn
