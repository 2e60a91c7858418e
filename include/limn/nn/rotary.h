// Rotary position embedding (Su et al., 2021), with Llama's pairing of columns.
#pragma once

#include <span>

#include "limn/nn/tape.h"

namespace limn::nn {

/// Computes the angles on the host, once for all the layers.
class RotaryAngles {
 public:
  RotaryAngles(int64_t head_size, double theta);

  int64_t columns() const { return 2 * std::ssize(frequencies_); }
  /// Fills [positions, columns()], as `ops::Rotate` takes it.
  void fill(std::span<const int32_t> positions, std::span<float> angles) const;
  Temporary upload(Device& device, std::span<const int32_t> positions) const;

 private:
  std::vector<double> frequencies_;
};

/// Turns the first `columns` of each row in place, so nothing else may use `input`. Without
/// `angles`, it returns the input.
Value rotate(Tape& tape, const Value& input, int64_t columns, const Tensor& angles);

}  // namespace limn::nn
