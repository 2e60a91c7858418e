#include "limn/nn/graph_cache.h"

#include <fmt/format.h>

#include "limn/core/error.h"

namespace limn::nn {

void GraphCache::run(std::vector<int64_t> key, const std::function<void()>& work) {
  if (!enabled_) return work();
  // A graph's temporaries lie wherever the arena had room when it was captured.
  key.push_back(static_cast<int64_t>(device_.arena().bytes_in_use()));
  ++calls_;
  if (Entry* entry = graphs_.find(key)) {
    entry->last_call = calls_;
    return entry->graph->replay();
  }
  // The eager run makes the libraries' plans and allocates memory, which a capture may not do.
  work();
  if (!make_room()) return;
  if (auto graph = try_capture(work)) {
    graphs_.insert(key, {std::move(graph), calls_});
  } else {
    enabled_ = false;
  }
}

void GraphCache::replay_ops_of(uint64_t seed, const std::function<void()>& work) {
  if (!enabled_ || !device_.info().is_gpu) return work();
  device_.defer_ops();
  try {
    work();
  } catch (...) {
    device_.take_deferred();
    throw;
  }
  const std::optional<std::vector<ops::Op>> list = device_.take_deferred();
  if (!list) return;
  uint64_t hash = seed;
  for (const ops::Op& op : *list) hash = ops::hash_tensors(op, hash);
  const auto run_all = [&] {
    for (const ops::Op& op : *list) device_.backend().run(op);
  };
  // A capture takes longer than it saves on one replay, and many searches never come again.
  if (seen_.find(hash) != nullptr) return run({static_cast<int64_t>(hash)}, run_all);
  seen_.shrink_to(kCapacity - 1);
  seen_.insert(hash, true);
  run_all();
}

/// Returns false if the cache is full of graphs that are still in use.
bool GraphCache::make_room() {
  if (graphs_.size() < kCapacity) return true;
  if (calls_ - graphs_.least_recently_used().last_call >= kIdleCallsBeforeEviction) {
    graphs_.shrink_to(kCapacity - 1);
    return true;
  }
  if (!std::exchange(reported_full_, true)) {
    log_(LogLevel::kWarning,
         fmt::format("the batches have more than {} shapes, so some run more slowly, without a "
                     "CUDA graph",
                     kCapacity));
  }
  return false;
}

/// Returns null if the device has no graphs, or if the capture fails.
std::unique_ptr<CapturedGraph> GraphCache::try_capture(const std::function<void()>& work) {
  try {
    return device_.backend().capture(work);
  } catch (const DeviceError& error) {
    // A capture runs nothing, so nothing is lost. The wait throws if the card itself has failed.
    device_.backend().wait();
    log_(LogLevel::kWarning,
         fmt::format("going on more slowly, as with ``cuda_graphs`` 0: {}", error.what()));
    return nullptr;
  }
}

}  // namespace limn::nn
