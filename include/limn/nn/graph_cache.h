#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "limn/backend/lru_cache.h"
#include "limn/core/log_sink.h"
#include "limn/nn/device.h"

namespace limn::nn {

/// Runs work eagerly the first time that it sees a key, and replays a captured CUDA graph after
/// that. On a device without graphs, it always runs the work eagerly.
class GraphCache {
 public:
  /// The most graphs that are kept. A recipe needs one for each bucket of token counts that its
  /// batches fall in, which is about ten.
  static constexpr size_t kCapacity = 128;
  /// A full cache replaces its least recently used graph only once that graph has been unused for
  /// this many calls; until then, new keys run eagerly. With more keys than fit, the cache would
  /// otherwise pay for a capture at every miss and evict each graph before it is replayed.
  static constexpr int64_t kIdleCallsBeforeEviction = 4096;

  GraphCache(Device& device, LogSink log) : device_(device), log_(std::move(log)) {}

  /// Work with equal keys must issue the same ops on the same tensors, and have no other effect.
  void run(std::vector<int64_t> key, const std::function<void()>& work);
  /// For work that has effects on the host too, such as a search's steps. It always runs, but its
  /// ops are deferred, and replayed as a graph if they have come twice before. `seed` must cover
  /// all that they depend on besides their tensors.
  void replay_ops_of(uint64_t seed, const std::function<void()>& work);
  void set_enabled(bool enabled) { enabled_ = enabled; }

 private:
  struct Entry {
    std::unique_ptr<CapturedGraph> graph;
    int64_t last_call = 0;
  };

  bool make_room();
  std::unique_ptr<CapturedGraph> try_capture(const std::function<void()>& work);

  Device& device_;
  LogSink log_;
  bool enabled_ = true;
  bool reported_full_ = false;
  int64_t calls_ = 0;
  LruCache<std::vector<int64_t>, Entry> graphs_;
  LruCache<uint64_t, bool> seen_;  ///< The hashes of lists of ops that have run without a graph.
};

}  // namespace limn::nn
