#pragma once

#include <cstdint>

namespace limn::cpu {

/// The arithmetic and memory that an op takes with the algorithm that is chosen for it.
struct Cost {
  double operations = 0;
  int64_t scratch_floats = 0;
  int64_t packed_floats = 0;  ///< The packed weights, which are cached if they are used again.
  bool in_integers = false;
};

}  // namespace limn::cpu
