#include "limn/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace limn {

double Schedule::rate_factor(int64_t iteration) const {
  const ScheduleSettings& s = settings;
  const bool second = is_self_critical(iteration);
  const int64_t first = second ? self_critical_from : 0;
  const double done = iteration - first;
  const double length = (second ? end : std::min(end, self_critical_from)) - first;
  const double warm_up = s.warmup_iters;

  double factor = done < warm_up ? (done + 1) / warm_up : 1;
  if (s.cosine_decay && done > warm_up) {
    factor *= (1 + std::cos(std::numbers::pi * (done - warm_up) / (length - warm_up))) / 2;
  }
  if (s.inverse_sqrt_decay && done >= warm_up)
    factor *= std::sqrt(std::max(warm_up, 1.0) / (done + 1));
  if (const int64_t from = std::max(s.learning_rate_decay_start, first);
      s.learning_rate_decay_start >= 0 && iteration > from) {
    factor *= std::pow(0.5, static_cast<double>(iteration - from) / s.learning_rate_decay_every);
  }
  return factor;
}

Schedule plan_schedule(const ScheduleSettings& s, const RunState& state, const Batching& batching) {
  const auto after_epochs = [&](int64_t epochs) {
    return epochs < 0 ? kNever : state.iteration + batching.steps_until(state.images_seen, epochs);
  };
  Schedule schedule{after_epochs(s.self_critical_after),
                    std::min(s.max_iters >= 0 ? s.max_iters : kNever, after_epochs(s.max_epochs)),
                    s};
  if (schedule.is_self_critical(state.iteration))
    schedule.self_critical_from = state.self_critical_from.value_or(state.iteration);
  return schedule;
}

}  // namespace limn
