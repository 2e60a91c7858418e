#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <stop_token>
#include "limn/backend/arena.h"
#include "limn/backend/backend.h"
#include "limn/core/error.h"

namespace limn::nn {

/// As `ops::RandomSource` takes it.
inline std::vector<int32_t> random_key(uint64_t key) {
  return {static_cast<int32_t>(key >> 32), static_cast<int32_t>(key)};
}

/// Where a model lives: a back end, its arena, and the type that activations have there.
class Device {
 public:
  /// `frozen_precision` is for the products of matrices that never train. If it is absent, each
  /// model has its own default.
  Device(std::unique_ptr<Backend> backend, DType precision,
         std::optional<ops::ProductPrecision> frozen_precision = ops::ProductPrecision::kExact)
      : backend_(std::move(backend)),
        arena_(*backend_),
        precision_(precision),
        frozen_precision_(frozen_precision) {}

  /// The caller may be about to use results, so this first runs any ops that were deferred.
  Backend& backend() {
    if (deferred_) {
      const std::vector<ops::Op> list = std::move(*deferred_);
      deferred_.reset();
      for (const ops::Op& op : list) backend_->run(op);
    }
    return *backend_;
  }
  const DeviceInfo& info() const { return backend_->info(); }
  DType precision() const { return precision_; }
  std::optional<ops::ProductPrecision> frozen_precision() const { return frozen_precision_; }
  Arena& arena() { return arena_; }

  void run(const ops::Op& op) {
    if (stop_.stop_requested()) throw Cancelled("cancelled");
    if (deferred_) return deferred_->push_back(op);
    backend_->run(op);
  }

  /// From now on, ops are listed and not run.
  void defer_ops() { deferred_.emplace(); }
  /// Ends that, and returns the list. There is none if `backend` has had to run it.
  std::optional<std::vector<ops::Op>> take_deferred() {
    return std::exchange(deferred_, std::nullopt);
  }

  /// While this lives, a request to stop makes the next op throw. That suits inference only, which
  /// leaves nothing half done.
  class StopScope {
   public:
    StopScope(Device& device, std::stop_token stop) : device_(device) {
      device_.stop_ = std::move(stop);
    }
    StopScope(const StopScope&) = delete;
    StopScope& operator=(const StopScope&) = delete;
    ~StopScope() { device_.stop_ = {}; }

   private:
    Device& device_;
  };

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
    backend().upload(values, uploaded);
    return uploaded;
  }
  Temporary upload(const std::vector<int32_t>& values) {
    return upload(values, DType::kInt32, {std::ssize(values)});
  }

 private:
  std::unique_ptr<Backend> backend_;
  Arena arena_;
  DType precision_;
  std::optional<ops::ProductPrecision> frozen_precision_;
  std::stop_token stop_;
  std::optional<std::vector<ops::Op>> deferred_;
};

}  // namespace limn::nn
