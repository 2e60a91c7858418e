#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "backend/cuda/status.h"
#include "limn/backend/gpu.h"
#include "limn/backend/ops.h"
#include "limn/core/error.h"

namespace limn::cuda {

/// Every call to a card goes through this class, which turns a library's bare failure into a
/// DeviceError that says what was being done, how much memory was free, and where else to look.
class Failures {
 public:
  Failures(const GpuOptions& options, std::string device_name)
      : options_(options), device_name_(std::move(device_name)) {}

  /// `describe` names the action, and is called only if it fails.
  template <class Describe, class Action>
  auto guard(const Describe& describe, const Action& action) {
    try {
      // CUDA keeps the choice of device for each thread.
      check(cudaSetDevice(options_.device), "cudaSetDevice");
      return action();
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      explain(describe(), error);
    }
  }

  /// Names the last queued op for a message, as in ", after gemm(...),".
  std::string after_last_op() const;
  void remember(const ops::Op& op) { last_op_ = op; }

  /// After a fault cudaMemGetInfo fails too, and this returns its last answer.
  size_t free_bytes();

 private:
  [[noreturn]] void explain(const std::string& action, const Error& error);

  GpuOptions options_;
  std::string device_name_;
  std::optional<ops::Op> last_op_;
  size_t free_ = 0;
  size_t total_ = 0;
};

}  // namespace limn::cuda
