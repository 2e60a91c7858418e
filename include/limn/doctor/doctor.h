#pragma once

#include <chrono>

#include "limn/doctor/check.h"
#include "limn/train/run_settings.h"

namespace limn::doctor {

struct Examination {
  /// If it sets nothing but the device, only the machine is examined.
  RunRequest request;
  std::chrono::duration<double> time_limit{};  ///< For each check that uses a GPU.
  Path cudnn_profile;                          ///< If set, where to save the card's.
};

/// Makes every check that can be made, and goes on after a failed one. It downloads nothing, writes
/// nothing but the profile, and opens a device only in a child process.
void examine(const Examination& examination, const Report& report);

/// The cheap checks of the machine, for `train`. They only warn, since opening the GPU comes next.
void warn_of_machine(int64_t gpuid);

}  // namespace limn::doctor
