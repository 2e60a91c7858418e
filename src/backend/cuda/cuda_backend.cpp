#include "backend/cuda/cuda_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <variant>

#include "backend/cuda/device.h"
#include "backend/cuda/graph.h"
#include "backend/cuda/nccl_all_reduce.h"
#include "backend/cuda_module.h"
#include "cuda/kernels.h"
#include "limn/backend/index_check.h"

namespace limn::cuda {
namespace {

auto called(const char* action) {
  return [action] { return action; };
}

class CudaGraph final : public CapturedGraph {
 public:
  CudaGraph(Failures& failures, Stream& stream, const std::function<void()>& work)
      : failures_(failures), graph_(stream, work) {}

  void replay() override {
    failures_.guard([&] { return "replaying a CUDA graph" + failures_.after_last_op(); },
                    [&] { graph_.launch(); });
  }

 private:
  Failures& failures_;
  Graph graph_;
};

class PinnedReadback final : public Readback {
 public:
  PinnedReadback(Failures& failures, Stream& stream, int64_t count)
      : failures_(failures),
        stream_(stream),
        memory_(allocate_pinned_memory(count * sizeof(float))),
        values_(static_cast<float*>(memory_.get()), count) {}
  PinnedReadback(const PinnedReadback&) = delete;
  PinnedReadback& operator=(const PinnedReadback&) = delete;
  // A copy may still be queued. A destructor cannot report a failure.
  ~PinnedReadback() override { cudaEventSynchronize(arrived_.get()); }

  void start(const Tensor& values) override {
    if (values.bytes() != values_.size_bytes()) throw Error("a readback has the wrong size");
    guard([&] {
      check(cudaMemcpyAsync(values_.data(), values.data, values.bytes(), cudaMemcpyDeviceToHost,
                            stream_.get()),
            "cudaMemcpyAsync");
      arrived_.record(stream_.get());
    });
  }

  std::span<const float> finish() override {
    guard([&] { arrived_.wait("waiting for the GPU"); });
    return values_;
  }

 private:
  template <class Action>
  void guard(const Action& action) {
    failures_.guard([&] { return "reading a result" + failures_.after_last_op(); }, action);
  }

  Failures& failures_;
  Stream& stream_;
  PinnedMemory memory_;
  std::span<float> values_;
  Event arrived_;
};

}  // namespace

std::unique_ptr<CudaBackend> CudaBackend::open(GpuOptions options, GpuFacts& facts) {
  const DeviceInfo info = choose_device(options, facts);
  Failures failures(options, info.name);
  return failures.guard(called("starting"), [&] {
    facts.free_with_context = failures.free_bytes();
    std::unique_ptr<CudaBackend> backend(
        new CudaBackend(options, info, facts.capability,
                        workspace_limit(*facts.free_with_context, facts.total_bytes)));
    facts.free_with_handles = backend->free_bytes();
    Stream& stream = backend->stream();
    cuda::run(stream, ops::Fill{.out = {stream.scratch<float>(1), DType::kFloat32, {1}}});
    stream.wait();
    facts.launched_kernel = true;
    if (options.wants_cudnn_profile) facts.cudnn_profile = backend->convolutions_.device_profile();
    return backend;
  });
}

CudaBackend::CudaBackend(const GpuOptions& options, DeviceInfo info, int capability,
                         size_t workspace_limit)
    : options_(options),
      info_(std::move(info)),
      convolutions_(stream_, options_, workspace_limit),
      attentions_(stream_, convolutions_.handle(), options_, capability, workspace_limit) {}

// Queued work may still use the members' memory. A destructor cannot report a failure.
CudaBackend::~CudaBackend() {
  side_.join_if_busy();
  cudaStreamSynchronize(stream_.get());
}

void* CudaBackend::allocate(size_t bytes) {
  return failures_.guard(called("an allocation"), [&] {
    // For no bytes cudaMalloc gives null, which would make the tensor look absent.
    DeviceMemory memory = allocate_device_memory(std::max<size_t>(bytes, 1));
    failures_.free_bytes();
    return memory.release();
  });
}

// Queued work may still use the memory, and cudaFree is not guaranteed to wait for it.
void CudaBackend::release(void* memory) noexcept {
  side_.join_if_busy();
  cudaStreamSynchronize(stream_.get());
  const DeviceMemory freed(memory);
}

void CudaBackend::copy_to_device(const void* host, void* device, size_t bytes) {
  failures_.guard(
      [&] { return fmt::format("an upload of {} bytes{}", bytes, failures_.after_last_op()); },
      [&] {
        if (side_.is_using(device, bytes)) side_.join_if_busy();
        uploader_.upload(static_cast<const std::byte*>(host), static_cast<std::byte*>(device),
                         bytes);
      });
}

void CudaBackend::copy_to_host(const void* device, void* host, size_t bytes) {
  failures_.guard(
      [&] { return fmt::format("a download of {} bytes{}", bytes, failures_.after_last_op()); },
      [&] {
        side_.join_if_busy();
        check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_.get()),
              "cudaMemcpyAsync");
        stream_.wait();
      });
}

void CudaBackend::zero(const Tensor& values) {
  side_.join_if_busy();
  Backend::zero(values);
}

void CudaBackend::update_beside(const ops::OptimizerStep& op) {
  if (timed_ || options_.debug_sync) return run(op);
  ops::check(op);
  failures_.guard([&] { return ops::describe(op); }, [&] { side_.run(op); });
}

void CudaBackend::wait_for_update() {
  failures_.guard(called("waiting for an update"), [&] { side_.join(); });
}

void CudaBackend::wait() {
  failures_.guard([&] { return "finishing queued work" + failures_.after_last_op(); },
                  [&] {
                    side_.join_if_busy();
                    stream_.wait();
                  });
}

std::unique_ptr<Readback> CudaBackend::make_readback(int64_t count) {
  return failures_.guard(called("an allocation"), [&] {
    return std::make_unique<PinnedReadback>(failures_, stream_, count);
  });
}

std::unique_ptr<CapturedGraph> CudaBackend::capture(const std::function<void()>& work) {
  if (!options_.graphs || options_.debug_sync) return nullptr;
  return failures_.guard(called("capturing a CUDA graph"),
                         [&] { return std::make_unique<CudaGraph>(failures_, stream_, work); });
}

std::vector<TimedOp> CudaBackend::time_ops(const std::function<void()>& work) {
  return failures_.guard(called("timing operations"), [&] {
    hold(stream_, std::chrono::milliseconds(50));
    timed_.emplace();
    work();
    const auto watches = std::exchange(timed_, std::nullopt);
    std::vector<TimedOp> times;
    for (const auto& [op, watch] : *watches) times.push_back({op, watch.seconds()});
    return times;
  });
}

std::unique_ptr<Collective> CudaBackend::connect(const Peers& peers) {
  return failures_.guard(called("joining the other GPUs"),
                         [&] { return connect_with_nccl(failures_, stream_, peers); });
}

size_t CudaBackend::free_bytes() {
  return failures_.guard(called("measuring memory"), [&] { return failures_.free_bytes(); });
}

size_t CudaBackend::workspace_bytes(const ops::Op& op) {
  const auto ask = [&](const auto& arguments) -> size_t {
    // Our other kernels and cuBLASLt need no more than the stream's initial scratch memory.
    if constexpr (requires { convolutions_.workspace_bytes(arguments); }) {
      return convolutions_.workspace_bytes(arguments);
    } else if constexpr (requires { attentions_.workspace_bytes(arguments); }) {
      return attentions_.workspace_bytes(arguments);
    }
    return 0;
  };
  return failures_.guard([&] { return "planning " + ops::describe(op); },
                         [&] { return std::visit(ask, op); });
}

size_t CudaBackend::bytes_for(const Demands& demands) const {
  return stream_.growth_for(demands.workspace) + uploader_.growth_for(demands.upload);
}

void CudaBackend::reserve(const Demands& demands) {
  failures_.guard(called("an allocation"), [&] {
    stream_.scratch(demands.workspace);
    uploader_.reserve(demands.upload);
  });
}

void CudaBackend::execute(const ops::Op& op) {
  const auto queue = [&] {
    if (options_.debug_sync) check_indices(*this, op);
    failures_.remember(op);
    if (timed_) timed_->emplace_back(op, stream_);
    dispatch(op);
    if (timed_) timed_->back().second.stop();
    if (options_.debug_sync) stream_.wait();
  };
  failures_.guard([&] { return ops::describe(op); }, queue);
}

void CudaBackend::dispatch(const ops::Op& op) {
  std::visit(
      [&](const auto& arguments) {
        if constexpr (requires { products_.run(arguments); }) {
          products_.run(arguments);
        } else if constexpr (requires { convolutions_.run(arguments); }) {
          convolutions_.run(arguments);
        } else if constexpr (requires { attentions_.run(arguments); }) {
          attentions_.run(arguments);
        } else {
          cuda::run(stream_, arguments);
        }
      },
      op);
}

}  // namespace limn::cuda

const char* limn_cuda_abi() { return LIMN_CUDA_ABI; }

limn::Backend* limn_cuda_open(const limn::GpuOptions* options, limn::GpuFacts* facts) {
  return limn::cuda::CudaBackend::open(*options, *facts).release();
}
