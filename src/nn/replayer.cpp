#include "limn/nn/replayer.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/core/log.h"

namespace limn::nn {

void Replayer::run(std::vector<int64_t> key, const std::function<void()>& work) {
  if (!enabled_) return work();
  // A recording's temporaries lie wherever the arena had room when it was made.
  key.push_back(static_cast<int64_t>(device_.arena().bytes_in_use()));
  if (const auto known = recordings_.find(key); known != recordings_.end()) {
    return known->second->replay();
  }
  // This run makes the plans and takes the memory, neither of which a recording may do.
  work();
  try {
    if (auto recording = device_.backend().record(work)) {
      recordings_[key] = std::move(recording);
      return;
    }
  } catch (const DeviceError& error) {
    // Nothing ran, so nothing is lost. This call throws if it is the card that has failed.
    device_.backend().wait();
    log_own_warning(fmt::format("going on more slowly, as with --cuda_graphs 0: {}", error.what()));
  }
  enabled_ = false;
}

}  // namespace limn::nn
