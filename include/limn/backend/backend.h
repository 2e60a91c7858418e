#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/backend/ops.h"
#include "limn/core/tensor.h"

namespace limn {

/// What the layers above need to know to lay their data out well for a device.
struct DeviceInfo {
  std::string name;  ///< "cpu", or "cuda:0 NVIDIA H100 80GB HBM3".
  bool is_gpu = false;
  bool has_bfloat16 = false;
  /// Whether a CPU multiplies bf16 faster than fp32, though its activations stay in fp32.
  bool has_bfloat16_products = false;
  /// Images and first filters are padded with zeros to this many channels.
  int image_channels = 3;
  /// The output layer's classes and live rows are padded to a multiple of this.
  int tile = 1;
  /// Whether to pad all sequences to one length. Fixed shapes let a GPU replay captured graphs,
  /// whereas a CPU gains more from skipping the padding.
  bool pads_sequences = false;
  /// Whether `ops::Conv2d` can `fuse_max_pool` its output.
  bool fuses_max_pool = false;
};

/// A captured CUDA graph: a sequence of ops that one call runs again, on the same addresses. It may
/// be destroyed while a replay is still running, but must not outlive its back end.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  virtual void replay() = 0;
};

/// Brings a few numbers back to the host without holding up the work that comes after them.
class Readback {
 public:
  virtual ~Readback() = default;
  /// Queues a copy of `values`, which runs after all earlier work.
  virtual void start(const Tensor& values) = 0;
  /// Waits for that copy, and for nothing later.
  virtual std::span<const float> finish() = 0;
};

/// All-reduces (sums) fp32 tensors over all ranks, overlapping with the device's other work. Every
/// rank must start the same all-reduces in the same order, and all get identical results.
class Collective {
 public:
  virtual ~Collective() = default;
  /// Starts an all-reduce in place, which runs after all earlier work. No op may touch `values`
  /// until `wait_for_all_reduces`.
  virtual void all_reduce(const Tensor& values) = 0;
  /// Makes later work wait for every all-reduce that has been started.
  virtual void wait_for_all_reduces() = 0;
  /// Abandons the pending all-reduces after a failure. Their tensors may be freed once this
  /// returns.
  virtual void abort_all_reduces() noexcept {}
};

/// What a rank needs to set up NCCL with the other ranks.
struct Peers {
  int rank = 0;
  int size = 1;
  /// Gives every rank the bytes of rank 0.
  std::function<void(std::span<std::byte>)> broadcast;
  /// Prints the cause and ends the process. A watchdog thread calls it, because the main thread may
  /// be blocked for ever in a failed all-reduce.
  std::function<void(const std::string&)> give_up;
};

/// The bytes that a run needs from a back end in addition to its tensors.
struct Demands {
  size_t workspace = 0;  ///< The largest workspace of any one op.
  size_t upload = 0;     ///< The largest single upload.
  size_t packed_weights = 0;
};

struct TimedOp {
  ops::Op op;
  double seconds = 0;
  /// The multiplications and additions of a product or a convolution, by the method that was used.
  /// Only a device with a Peak counts them.
  double operations = 0;
  bool in_integers = false;
};

/// A device's measured peak arithmetic rate and memory bandwidth.
struct Peak {
  std::string processor;
  double operations_per_second = 0;
  double integer_operations_per_second = 0;  ///< In the form that int8 products use.
  double bytes_per_second = 0;
  size_t cache_bytes = 0;
};

/// One device. Ops run in the order in which they are given, but possibly asynchronously. Only one
/// thread may call a back end.
class Backend {
 public:
  static constexpr size_t kAlignment = 256;

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;

  /// Returns uninitialised device memory, aligned to kAlignment. Hold it in a Buffer.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;

  /// Zeroes real values. A CPU hands their pages back, so they take no memory until written.
  virtual void zero(const Tensor& values) { run(ops::Fill{.out = values}); }

  /// Promises that this memory changes only through uploads, `zero` and `ops::OptimizerStep`. The
  /// back end may then cache a copy in the layout that its kernels prefer. The promise ends with
  /// `release`, or with `forget_weights` if the memory did not come from `allocate`.
  virtual void declare_weights(const Tensor& /*weights*/) {}
  virtual void forget_weights(const Tensor& /*weights*/) noexcept {}
  /// Frees caches that can be rebuilt, such as packed weights.
  virtual void trim() {}

  /// The host's bytes may be reused as soon as this returns.
  virtual void copy_to_device(const void* host, void* device, size_t bytes) = 0;
  /// Waits for all earlier work.
  virtual void copy_to_host(const void* device, void* host, size_t bytes) = 0;

  /// Runs an update after all earlier work, but beside later work. No op may touch its tensors
  /// until `wait_for_update`, though copies and `zero` wait by themselves.
  virtual void update_beside(const ops::OptimizerStep& op) { run(op); }
  /// Makes later work wait for that update.
  virtual void wait_for_update() {}

  /// Blocks until all earlier work is done.
  virtual void wait() {}
  /// Makes a readback for `count` fp32 values.
  virtual std::unique_ptr<Readback> make_readback(int64_t count);

  /// Captures the ops that `work` issues as a graph, without running them. `work` must have run
  /// once before, and may not upload, download or allocate. Returns null if the device has no
  /// graphs.
  virtual std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*work*/) {
    return {};
  }
  /// Runs `work`, and tells how long the device spent on each of its ops.
  virtual std::vector<TimedOp> time_ops(const std::function<void()>& work) = 0;
  /// Measuring takes about a second. Returns nothing if the back end cannot measure its device.
  virtual std::optional<Peak> measure_peak() { return {}; }

  /// Sets up all-reduces between the devices; all ranks must call it together. Returns null if the
  /// tensors are in host memory, where MPI reduces them.
  virtual std::unique_ptr<Collective> connect(const Peers& /*peers*/) { return {}; }

  virtual size_t free_bytes() = 0;
  /// The workspace that the op needs, judged by its shapes alone. Throws if the device cannot run
  /// it.
  virtual size_t workspace_bytes(const ops::Op& op) = 0;
  /// The size of the packed copy of the op's weights that the back end would cache.
  virtual size_t packed_bytes(const ops::Op& /*op*/) const { return 0; }
  /// How much of `free_bytes` the back end will use to meet `demands`.
  virtual size_t bytes_for(const Demands& demands) const = 0;
  /// Allocates that memory now, on a device where allocating during a step would stall it.
  virtual void reserve(const Demands& /*demands*/) {}

  void run(const ops::Op& op) {
    ops::check(op);
    execute(op);
  }

  template <class Values>
  void upload(const Values& values, const Tensor& to) {
    require_size(to, std::span(values).size_bytes());
    copy_to_device(values.data(), to.data, to.bytes());
  }

  template <class T>
  std::vector<T> download(const Tensor& from) {
    std::vector<T> values(from.elements());
    require_size(from, values.size() * sizeof(T));
    copy_to_host(from.data, values.data(), from.bytes());
    return values;
  }

 private:
  /// The op has passed `ops::check`.
  virtual void execute(const ops::Op& op) = 0;
  static void require_size(const Tensor& tensor, size_t host_bytes);
};

/// A tensor with an allocation of its own.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Backend& backend, DType type, const Shape& shape);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  const Tensor& tensor() const { return tensor_; }

 private:
  Backend* backend_ = nullptr;
  Tensor tensor_;
};

}  // namespace limn
