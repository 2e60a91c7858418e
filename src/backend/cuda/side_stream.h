#pragma once

#include "backend/cuda/stream.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

/// A second queue, on which an update runs beside the next step. An update is bound by the memory's
/// bandwidth, and the convolutions beside it by arithmetic.
class SideStream final : public LaunchContext {
 public:
  explicit SideStream(Stream& main) : main_(main) {}
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;

  /// The update starts once the main stream's work so far is done.
  void run(const ops::OptimizerStep& op);
  /// Makes the main stream wait for the update. A captured graph does so at each launch.
  void join();
  /// The same, if an update is under way. A destructor may call this, so it reports no failure.
  void join_if_busy() noexcept;
  /// Whether the update under way reads or writes some of this memory.
  bool is_using(const void* memory, size_t bytes) const;

  cudaStream_t cuda_stream() const override { return stream_.get(); }
  void check_launch(cudaError_t status) const override { main_.check_launch(status); }

 private:
  void* reserve_scratch(size_t bytes) override;

  Stream& main_;
  StreamHandle stream_ = make_stream(StreamPriority::kBackground);
  Event started_;
  Event finished_;
  std::vector<Tensor> in_use_;
};

}  // namespace limn::cuda
