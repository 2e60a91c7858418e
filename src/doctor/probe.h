// Starts the GPU in a child process, and reports on it.
#pragma once

#include "limn/doctor/doctor.h"

namespace limn::doctor {

/// Returns whether the GPU can be used.
bool examine_gpu(const Examination& examination, const DeviceSettings& settings,
                 const Report& report);

}  // namespace limn::doctor
