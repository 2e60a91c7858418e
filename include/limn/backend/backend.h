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
  /// Images and first filters are padded with zeros to this many channels.
  int image_channels = 3;
  /// The output layer's classes and live rows are padded to a multiple of this.
  int tile = 1;
  /// Whether fixed shapes are worth more than skipping the padding after short captions.
  bool pads_sequences = false;
  /// Whether `ops::Conv2d` can `fuse_max_pool` its output.
  bool fuses_max_pool = false;
};

/// Ops that were recorded once and can be run again, on the same addresses, with one call.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  virtual void replay() = 0;
};

/// Brings a few numbers back to the host without holding up the work that comes after them.
class Readback {
 public:
  virtual ~Readback() = default;
  /// Copies `values` as they are once all earlier work is done.
  virtual void start(const Tensor& values) = 0;
  /// Waits for that copy, and for nothing later.
  virtual std::span<const float> finish() = 0;
};

/// Adds up fp32 tensors over the devices of all ranks, beside a device's other work. Every rank
/// must start the same sums in the same order, and all get the same bits.
class Collective {
 public:
  virtual ~Collective() = default;
  /// In place, once all earlier work is done. No op may touch `values` until
  /// `wait_for_all_reduces`.
  virtual void all_reduce(const Tensor& values) = 0;
  /// Later work waits for every sum that has been started.
  virtual void wait_for_all_reduces() = 0;
  /// After a failure. Their memory may be freed once this returns.
  virtual void abort_all_reduces() noexcept {}
};

/// What a GPU needs to meet the others.
struct Peers {
  int rank = 0;
  int size = 1;
  /// Gives every rank the bytes of rank 0.
  std::function<void(std::span<std::byte>)> broadcast;
  /// Ends the process with a cause. It is called from another thread, as this one may wait for
  /// ever.
  std::function<void(const std::string&)> give_up;
};

/// What a run will ask of a back end beyond its tensors.
struct Demands {
  size_t workspace = 0;  ///< The most that any one op needs.
  size_t upload = 0;     ///< The largest single upload.
  size_t packed_weights = 0;
};

struct TimedOp {
  ops::Op op;
  double seconds = 0;
  /// The multiplications and additions of a product or a convolution, by the method that was used.
  /// Only a device with a Peak counts them.
  double operations = 0;
};

/// The most that a device was seen to do.
struct Peak {
  std::string processor;
  double operations_per_second = 0;
  double bytes_per_second = 0;
  size_t cache_bytes = 0;
};

/// One device. Work runs in the order given, possibly later. One thread makes all the calls.
class Backend {
 public:
  static constexpr size_t kAlignment = 256;

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;

  /// Uninitialised device memory, aligned to kAlignment. Hold it in a Buffer.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;

  /// Zeroes fp32 values. A CPU hands their pages back, so they take no memory until written.
  virtual void zero(const Tensor& values) { run(ops::Fill{.out = values}); }

  /// Promises that this memory changes only through uploads, `zero` and `ops::OptimizerStep`. The
  /// device may then keep it packed as its kernels like. The promise ends with `release`, or for
  /// memory that came from elsewhere with `forget_weights`.
  virtual void declare_weights(const Tensor& /*weights*/) {}
  virtual void forget_weights(const Tensor& /*weights*/) noexcept {}
  /// Lets go of what it can make again, such as packed weights.
  virtual void trim() {}

  /// The host's bytes may be reused as soon as this returns.
  virtual void copy_to_device(const void* host, void* device, size_t bytes) = 0;
  /// Waits for all earlier work.
  virtual void copy_to_host(const void* device, void* host, size_t bytes) = 0;

  /// Until all earlier work is done.
  virtual void wait() {}
  /// For `count` fp32 values.
  virtual std::unique_ptr<Readback> make_readback(int64_t count);

  /// Records the ops that `work` gives, without running them. It must have run once before, and may
  /// not upload, download or allocate. Null if this device gains nothing by it.
  virtual std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*work*/) {
    return {};
  }
  /// Runs `work`, and tells how long the device spent on each of its ops.
  virtual std::vector<TimedOp> time_ops(const std::function<void()>& work) = 0;
  /// Takes a second or so. Nothing if the device has no way to tell.
  virtual std::optional<Peak> measure_peak() { return {}; }

  /// All ranks call it together. Null for a device whose tensors are in the host's memory.
  virtual std::unique_ptr<Collective> connect(const Peers& /*peers*/) { return {}; }

  virtual size_t free_bytes() = 0;
  /// Reads only the op's shapes. Throws if the device has no way to run it.
  virtual size_t workspace_bytes(const ops::Op& op) = 0;
  /// What it would keep of this op's weights.
  virtual size_t packed_bytes(const ops::Op& /*op*/) const { return 0; }
  /// What meeting `demands` will take from `free_bytes`.
  virtual size_t bytes_for(const Demands& demands) const = 0;
  /// Takes that now, if there is any gain in it.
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
