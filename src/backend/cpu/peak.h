#pragma once

#include "limn/backend/backend.h"

namespace limn::cpu {

/// Measures multiply-adds in registers and reads from memory on all threads, and keeps the best of
/// several tries.
Peak measure_peak();

}  // namespace limn::cpu
