#include "limn/backend/backend.h"

#include <fmt/format.h>

#include <utility>

#include "limn/core/error.h"

namespace limn {
namespace {

/// The readback of a device that runs each op synchronously.
class ImmediateReadback final : public Readback {
 public:
  explicit ImmediateReadback(Backend& backend) : backend_(backend) {}

  void start(const Tensor& values) override { values_ = backend_.download<float>(values); }
  std::span<const float> finish() override { return values_; }

 private:
  Backend& backend_;
  std::vector<float> values_;
};

}  // namespace

std::unique_ptr<Readback> Backend::make_readback(int64_t /*count*/) {
  return std::make_unique<ImmediateReadback>(*this);
}

void Backend::require_size(const Tensor& tensor, size_t host_bytes) {
  if (tensor.bytes() != host_bytes || tensor.stride != 0) {
    throw Error(fmt::format("cannot copy between {} and {} bytes on the host", to_string(tensor),
                            host_bytes));
  }
}

Buffer::Buffer(Backend& backend, DType type, const Shape& shape)
    : backend_(&backend), tensor_{nullptr, type, shape} {
  tensor_.data = backend.allocate(tensor_.bytes());
}

Buffer::Buffer(Buffer&& other) noexcept
    : backend_(other.backend_), tensor_(std::exchange(other.tensor_, {})) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(backend_, other.backend_);
  std::swap(tensor_, other.tensor_);
  return *this;
}

Buffer::~Buffer() {
  if (tensor_) backend_->release(tensor_.data);
}

}  // namespace limn
