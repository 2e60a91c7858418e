#include "backend/cuda/side_stream.h"

#include <algorithm>
#include <stdexcept>

#include "backend/cuda/graph.h"
#include "backend/cuda/status.h"
#include "cuda/kernels.h"

namespace limn::cuda {

void SideStream::run(const ops::OptimizerStep& op) {
  started_.record(main_.get());
  check(cudaStreamWaitEvent(stream_.get(), started_.get(), 0), "cudaStreamWaitEvent");
  cuda::run(*this, op);
  finished_.record(stream_.get());
  in_use_.insert(in_use_.end(), {op.weights, op.gradient, op.momentum, op.squares, op.rounded,
                                 op.guard, op.loss_scale});
}

void SideStream::join() {
  Graph::run_outside(main_, [this] {
    check(cudaStreamWaitEvent(main_.get(), finished_.get(), 0), "cudaStreamWaitEvent");
    in_use_.clear();
  });
}

void SideStream::join_if_busy() noexcept {
  if (!in_use_.empty()) cudaStreamWaitEvent(main_.get(), finished_.get(), 0);
  in_use_.clear();
}

bool SideStream::is_using(const void* memory, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(memory);
  return std::ranges::any_of(in_use_, [&](const Tensor& tensor) {
    return first < tensor.as<std::byte>() + tensor.bytes() &&
           tensor.as<std::byte>() < first + bytes;
  });
}

void* SideStream::reserve_scratch(size_t /*bytes*/) {
  throw std::logic_error("an update needs no scratch memory");
}

}  // namespace limn::cuda
