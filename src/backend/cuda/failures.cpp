#include "backend/cuda/failures.h"

#include <fmt/format.h>

#include "limn/core/memory.h"

namespace limn::cuda {
namespace {

/// The libraries load their kernels when first used. With less free memory than this, loading can
/// fail with any status.
constexpr size_t kLittleMemory = size_t{128} << 20;

}  // namespace

std::string Failures::after_last_op() const {
  return last_op_ ? fmt::format(", after {},", ops::describe(*last_op_)) : "";
}

size_t Failures::free_bytes() {
  if (size_t free = 0, total = 0; cudaMemGetInfo(&free, &total) == cudaSuccess) {
    free_ = free;
    total_ = total;
  }
  return free_;
}

void Failures::explain(const std::string& action, const Error& error) {
  std::string text = fmt::format("{} failed on {}: {}.", action, device_name_, error.what());
  // If creating the context has just failed, cudaMemGetInfo would try to create it again.
  if (total_ > 0) {
    const size_t free = free_bytes();
    text += fmt::format(" {} of {} was free{}.", describe_bytes(free), describe_bytes(total_),
                        free < kLittleMemory ? ", so memory is the likeliest cause" : "");
  }
  if (last_op_) {
    text += options_.debug_sync
                ? " With ``debug_sync``, every earlier operation is known to have succeeded."
                : " A GPU runs its work late, so an earlier kernel may be at fault; ``debug_sync`` "
                  "finds which.";
  }
  text.pop_back();
  throw DeviceError(text);
}

}  // namespace limn::cuda
