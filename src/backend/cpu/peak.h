#pragma once

#include "limn/backend/backend.h"

namespace limn::cpu {

/// The best of several tries on all threads: of multiply-adds in registers, and of reading memory.
Peak measure_peak();

}  // namespace limn::cpu
