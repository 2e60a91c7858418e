#pragma once

#include <optional>
#include <utility>

#include "backend/cuda/attentions.h"
#include "backend/cuda/convolutions.h"
#include "backend/cuda/failures.h"
#include "backend/cuda/products.h"
#include "backend/cuda/side_stream.h"
#include "backend/cuda/stream.h"
#include "backend/cuda/timing.h"
#include "backend/cuda/uploader.h"
#include "limn/backend/backend.h"
#include "limn/backend/gpu.h"

namespace limn::cuda {

/// Once an op's shapes have been seen, running it neither synchronises nor allocates, so a sequence
/// of ops can be captured as a CUDA graph.
class CudaBackend final : public Backend {
 public:
  /// Makes every library handle and runs one kernel, so that a bad installation shows at once.
  static std::unique_ptr<CudaBackend> open(GpuOptions options, GpuFacts& facts);
  ~CudaBackend() override;

  const DeviceInfo& info() const override { return info_; }
  void* allocate(size_t bytes) override;
  void release(void* memory) noexcept override;
  void copy_to_device(const void* host, void* device, size_t bytes) override;
  void copy_to_host(const void* device, void* host, size_t bytes) override;
  void zero(const Tensor& values) override;
  void update_beside(const ops::OptimizerStep& op) override;
  void wait_for_update() override;
  void wait() override;
  std::unique_ptr<Readback> make_readback(int64_t count) override;

  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& work) override;
  std::vector<TimedOp> time_ops(const std::function<void()>& work) override;
  std::unique_ptr<Collective> connect(const Peers& peers) override;

  size_t free_bytes() override;
  size_t workspace_bytes(const ops::Op& op) override;
  size_t bytes_for(const Demands& demands) const override;
  void reserve(const Demands& demands) override;

  Stream& stream() { return stream_; }
  Attentions& attentions() { return attentions_; }

 private:
  CudaBackend(const GpuOptions& options, DeviceInfo info, int capability, size_t workspace_limit);
  void execute(const ops::Op& op) override;
  void dispatch(const ops::Op& op);

  GpuOptions options_;
  DeviceInfo info_;
  Failures failures_{options_, info_.name};
  Stream stream_;
  SideStream side_{stream_};
  Products products_{stream_, options_};
  Convolutions convolutions_;
  Attentions attentions_;
  Uploader uploader_{stream_};
  std::optional<std::vector<std::pair<ops::Op, Stopwatch>>> timed_;
};

}  // namespace limn::cuda
