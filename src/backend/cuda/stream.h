#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include "backend/cuda/owned.h"
#include "cuda/launch_context.h"

namespace limn::cuda {

using DeviceMemory = Owned<void*, cudaFree>;
using PinnedMemory = Owned<void*, cudaFreeHost>;
using StreamHandle = Owned<cudaStream_t, cudaStreamDestroy>;

DeviceMemory allocate_device_memory(size_t bytes);
PinnedMemory allocate_pinned_memory(size_t bytes);
/// A card starts a background stream's blocks only when the other streams have none waiting.
enum class StreamPriority : int8_t { kNormal = -1, kBackground = 0 };
StreamHandle make_stream(StreamPriority priority = StreamPriority::kNormal);

/// A CUDA event. Waiting for one that was never recorded returns at once.
class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming);

  cudaEvent_t get() const { return event_.get(); }
  void record(cudaStream_t stream);
  /// `what` is for messages: "waiting for a loss".
  void wait(const char* what) const;

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class Graph;

/// The one queue that all ops go through, and the temporary memory that its ops share.
class Stream final : public LaunchContext {
 public:
  /// The initial size of the scratch memory, which is NVIDIA's advice for cuBLASLt's workspace on
  /// Hopper.
  static constexpr size_t kLeastScratchBytes = size_t{32} << 20;

  Stream();

  cudaStream_t get() const { return stream_.get(); }
  void wait() const;
  /// Synchronises to find out. After a kernel's fault, every later call on the card fails.
  bool has_faulted() const { return cudaStreamSynchronize(get()) != cudaSuccess; }

  cudaStream_t cuda_stream() const override { return get(); }
  void check_launch(cudaError_t status) const override;

  /// What `scratch(bytes)` would allocate.
  size_t growth_for(size_t bytes) const;

  /// The graph that is capturing this stream, if any.
  Graph* capturing_graph() const { return capturing_graph_; }
  void set_capturing_graph(Graph* graph) { capturing_graph_ = graph; }

 private:
  /// Allocates only when asked for more than ever before.
  void* reserve_scratch(size_t bytes) override;

  StreamHandle stream_ = make_stream();
  /// Outgrown blocks are kept, because queued work and captured graphs hold their addresses.
  std::vector<DeviceMemory> scratch_blocks_;
  size_t scratch_bytes_ = 0;
  Graph* capturing_graph_ = nullptr;
};

}  // namespace limn::cuda
