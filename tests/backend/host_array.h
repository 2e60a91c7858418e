// Random tensors for the CPU back end, which reads the host's memory directly.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "limn/core/random.h"
#include "limn/core/tensor.h"

namespace limn::test {

/// It lies between NaNs, which spoil any result that reads them and show any write.
class HostArray : public Tensor {
 public:
  /// Uniform in (-1, 1); or, as after a ReLU, half of them 0 and the rest positive.
  HostArray(const Shape& dims, uint64_t seed, bool rectified = false)
      : Tensor{nullptr, DType::kFloat32, dims},
        values_(dims.elements() + 2 * kGuard, std::numeric_limits<float>::quiet_NaN()) {
    data = &values_[kGuard];
    Random(seed, "host array").fill_uniform(values(), 1);
    if (!rectified) return;
    for (float *value = as<float>(), *end = value + elements(); value < end; ++value) {
      if (*value < 0) *value = 0;
    }
  }
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;

  std::span<float> values() const { return {as<float>(), static_cast<size_t>(elements())}; }
  std::vector<float> copy() const { return {as<float>(), as<float>() + elements()}; }
  double operator[](int64_t i) const { return static_cast<const float*>(data)[i]; }

  bool guards_hold() const {
    for (int64_t i = 0; i < kGuard; ++i) {
      if (!std::isnan(values_[i]) || !std::isnan(values_[values_.size() - 1 - i])) return false;
    }
    return true;
  }

 private:
  static constexpr int64_t kGuard = 64;
  std::vector<float> values_;
};

/// The L2 norm of the differences over that of the reference.
class RelativeError {
 public:
  void add(double found, double expected) {
    differences_ += (found - expected) * (found - expected);
    size_ += expected * expected;
  }
  double value() const { return differences_ == 0 ? 0 : std::sqrt(differences_ / size_); }

 private:
  double differences_ = 0;
  double size_ = 0;
};

}  // namespace limn::test
