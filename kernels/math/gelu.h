#pragma once

namespace limn::math {

// The GELU's approximation is x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. That equals
// x sigmoid(kGeluLinear x + kGeluCubic x^3), which does not cancel for a negative x.
constexpr float kGeluLinear = 1.5957691216F;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

}  // namespace limn::math
