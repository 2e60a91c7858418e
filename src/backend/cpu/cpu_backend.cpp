#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include <thread>
#include "convolutions.h"
#include "cpu/attention_head.h"
#include "cpu/kernels.h"
#include "limn/backend/cpu.h"
#include "limn/core/container.h"
#include "limn/core/error.h"
#include "limn/core/memory.h"
#include "peak.h"
#include "products.h"
#include "spin_control.h"

namespace limn {
namespace cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuConvolutions method) : convolutions_(method, weights_, scratch_) {}

  const DeviceInfo& info() const override { return info_; }

  void* allocate(size_t bytes) override { return allocate_pages(bytes); }

  void release(void* memory) noexcept override {
    weights_.forget(memory);
    release_pages(memory);
  }

  void zero(const Tensor& values) override {
    weights_.note_change(values.data, values.bytes());
    zero_pages(values.data, values.bytes());
  }

  void declare_weights(const Tensor& weights) override { weights_.declare(weights); }
  void forget_weights(const Tensor& weights) noexcept override { weights_.forget(weights.data); }

  void trim() override {
    weights_.drop_copies();
    scratch_ = {};
  }

  void copy_to_device(const void* host, void* device, size_t bytes) override {
    weights_.note_change(device, bytes);
    std::memcpy(device, host, bytes);
  }

  void copy_to_host(const void* device, void* host, size_t bytes) override {
    std::memcpy(host, device, bytes);
  }

  std::vector<TimedOp> time_ops(const std::function<void()>& work) override {
    timed_.emplace();
    work();
    return *std::exchange(timed_, std::nullopt);
  }

  std::optional<Peak> measure_peak() override { return cpu::measure_peak(); }

  size_t free_bytes() override { return read_host_memory().free(); }

  size_t workspace_bytes(const ops::Op& op) override {
    return cost_of(op).scratch_floats * sizeof(float);
  }

  size_t packed_bytes(const ops::Op& op) const override {
    return cost_of(op).packed_floats * sizeof(float);
  }

  size_t bytes_for(const Demands& demands) const override {
    return demands.workspace + demands.packed_weights;
  }

  std::string kernel_name(const ops::Op& op) { return convolutions_.kernel_name(op); }

 private:
  void execute(const ops::Op& op) override {
    // OpenMP keeps its thread count for each calling thread.
    if (std::this_thread::get_id() != opened_on_) omp_set_num_threads(threads_);
    spin_control_.adapt();
    if (!timed_) return dispatch(op);
    const auto began = std::chrono::steady_clock::now();
    dispatch(op);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    const Cost cost = cost_of(op);
    timed_->push_back({op, taken.count(), cost.operations, cost.in_integers});
  }

  void dispatch(const ops::Op& op) {
    if (const auto* step = std::get_if<ops::OptimizerStep>(&op)) {
      weights_.note_change(step->weights.data, step->weights.bytes());
    } else if (const auto* copy = std::get_if<ops::Copy>(&op)) {
      weights_.note_change(copy->out.data, copy->out.bytes());
    }
    try {
      std::visit(
          [&](const auto& arguments) {
            if constexpr (requires { products_.run(arguments); }) {
              products_.run(arguments);
            } else if constexpr (requires { convolutions_.run(arguments); }) {
              convolutions_.run(arguments);
            } else {
              cpu::run(arguments);
            }
          },
          op);
    } catch (const dnnl::error& error) {
      throw Error(
          fmt::format("oneDNN could not run {}: {} ({})", ops::describe(op), error.what(),
                      error.status == dnnl_out_of_memory ? "out of memory" : "unsupported"));
    }
  }

  Cost cost_of(const ops::Op& op) const {
    // How much a mask saves depends on its values, so masked attention is not counted.
    if (const auto* attention = std::get_if<ops::Attention>(&op);
        attention != nullptr && !attention->in.is_masked()) {
      return {.operations = 4.0 * attention->out.elements() * attention->in.kv_length(),
              .in_integers = runs_in_integers(*attention)};
    }
    return std::visit(
        [&](const auto& arguments) -> Cost {
          if constexpr (requires { Products::cost(arguments); }) {
            return Products::cost(arguments);
          } else if constexpr (requires { convolutions_.cost(arguments); }) {
            return convolutions_.cost(arguments);
          }
          return {};
        },
        op);
  }

  DeviceInfo info_{
      .name = "cpu", .has_bfloat16_products = has_bfloat16_products(), .fuses_max_pool = true};
  std::thread::id opened_on_ = std::this_thread::get_id();
  int threads_ = omp_get_max_threads();
  PackedWeights weights_;
  Scratch scratch_;
  Products products_{weights_, scratch_};
  Convolutions convolutions_;
  SpinControl spin_control_;
  std::optional<std::vector<TimedOp>> timed_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> open_cpu_backend(int threads, CpuConvolutions method) {
  if (threads > 0) {
    omp_set_num_threads(threads);
  } else if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    // OpenMP knows of the affinity mask, but not of a container's quota. If it has bound this
    // thread to one core, only it still knows the mask.
    omp_set_num_threads(std::min(omp_get_num_procs(), cores_in_quota().value_or(INT_MAX)));
  }
  return std::make_unique<cpu::CpuBackend>(method);
}

std::string cpu_convolution_kernel(const ops::Op& convolution) {
  return cpu::CpuBackend(CpuConvolutions::kFastest).kernel_name(convolution);
}

}  // namespace limn
