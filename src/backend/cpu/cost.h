#pragma once

#include <cstdint>

namespace limn::cpu {

/// Of an op, by the method that is chosen for it.
struct Cost {
  double operations = 0;
  int64_t scratch_floats = 0;
  int64_t packed_floats = 0;  ///< What is kept if its weights are used again.
};

}  // namespace limn::cpu
