#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "limn/backend/arena.h"
#include "limn/backend/backend.h"

namespace limn::nn {

/// As `ops::RandomSource` takes it.
inline std::vector<int32_t> random_key(uint64_t key) {
  return {static_cast<int32_t>(key >> 32), static_cast<int32_t>(key)};
}

/// Where a model lives: a back end, its arena, and the type that activations have there.
class Device {
 public:
  Device(std::unique_ptr<Backend> backend, DType precision)
      : backend_(std::move(backend)), arena_(*backend_), precision_(precision) {}

  Backend& backend() const { return *backend_; }
  const DeviceInfo& info() const { return backend_->info(); }
  DType precision() const { return precision_; }
  Arena& arena() { return arena_; }

  void run(const ops::Op& op) const { backend_->run(op); }

  Temporary temporary(DType type, const Shape& shape) { return arena_.take(type, shape); }
  Temporary activation(const Shape& shape) { return temporary(precision_, shape); }
  Temporary zeros(DType type, const Shape& shape) {
    Temporary made = temporary(type, shape);
    run(ops::Fill{.out = made});
    return made;
  }

  template <class Values>
  Temporary upload(const Values& values, DType type, const Shape& shape) {
    Temporary uploaded = temporary(type, shape);
    backend_->upload(values, uploaded);
    return uploaded;
  }
  Temporary upload(const std::vector<int32_t>& values) {
    return upload(values, DType::kInt32, {std::ssize(values)});
  }

 private:
  std::unique_ptr<Backend> backend_;
  Arena arena_;
  DType precision_;
};

}  // namespace limn::nn
