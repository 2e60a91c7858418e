#pragma once

#include <cstdint>

#include "limn/data/batching.h"
#include "limn/train/run_state.h"
#include "limn/train/settings.h"

namespace limn {

/// The iterations at which a run's two stages end: cross-entropy, and then self-critical training.
struct Schedule {
  int64_t self_critical_from = kNever;
  int64_t end = kNever;
  ScheduleSettings settings;

  bool is_self_critical(int64_t iteration) const { return iteration >= self_critical_from; }
  /// The factor on the learning rates. Each stage has its own warm-up and its own decay.
  double rate_factor(int64_t iteration) const;
};

/// For a run that is at `state`.
Schedule plan_schedule(const ScheduleSettings& settings, const RunState& state,
                       const Batching& batching);

}  // namespace limn
