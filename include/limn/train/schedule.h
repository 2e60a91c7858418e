#pragma once

#include <cstdint>
#include <limits>

#include "limn/train/run_state.h"
#include "limn/train/settings.h"

namespace limn {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

/// The iterations at which a run's two stages end: learning from people's captions, and then from
/// its own.
struct Schedule {
  int64_t self_critical_from = kNever;
  int64_t end = kNever;

  bool is_self_critical(int64_t iteration) const { return iteration >= self_critical_from; }
  /// What the rates are multiplied by. Each stage has its own warm-up, and its own cosine or
  /// halving.
  double rate_factor(const TrainSettings& settings, int64_t iteration) const;
};

/// For a run that is at `state`, with `epoch_size` train images.
Schedule plan_schedule(const TrainSettings& settings, const RunState& state, int64_t epoch_size);

}  // namespace limn
