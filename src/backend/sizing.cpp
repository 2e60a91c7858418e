#include "limn/backend/sizing.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace limn {

void* SizingBackend::allocate(size_t bytes) {
  // Large allocations come in whole pages of 2 MiB, on a GPU and on the CPU.
  constexpr size_t kPage = size_t{2} << 20;
  const size_t taken = round_up(bytes + (bytes == 0), bytes >= kPage / 2 ? kPage : kAlignment);
  void* address = std::bit_cast<void*>(next_address_);
  next_address_ += taken;
  allocated_ += sizes_[address] = taken;
  return address;
}

void SizingBackend::release(void* memory) noexcept {
  allocated_ -= sizes_.extract(memory).mapped();
}

void SizingBackend::copy_to_device(const void* /*host*/, void* /*device*/, size_t bytes) {
  demands_.upload = std::max(demands_.upload, bytes);
}

void SizingBackend::copy_to_host(const void* /*device*/, void* host, size_t bytes) {
  std::memset(host, 0, bytes);
}

std::vector<TimedOp> SizingBackend::time_ops(const std::function<void()>& work) {
  work();
  return {};
}

void SizingBackend::execute(const ops::Op& op) {
  if (with_workspaces_) demands_.workspace = std::max(demands_.workspace, workspace_bytes(op));
  const size_t packed = real_.packed_bytes(op);
  if (packed == 0) return;
  const auto* product = std::get_if<ops::Gemm>(&op);
  const Tensor& weights = product != nullptr ? product->b : std::get<ops::Conv2d>(op).filter;
  if (packed_.emplace(weights.data, product != nullptr && product->transpose_b).second) {
    demands_.packed_weights += packed;
  }
}

}  // namespace limn
