#include "step_times.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/process/log.h"

namespace limn {
namespace {

std::string roughly(double seconds) {
  if (seconds < 1) return fmt::format("{:.2f} s", seconds);
  if (seconds < 120) return fmt::format("{:.3g} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} minutes", seconds / 60);
  return fmt::format("{:.1f} hours", seconds / 3600);
}

}  // namespace

void StepTimes::add(std::chrono::duration<double> whole, double encoder_seconds, const Work& work) {
  if (steps_++ == kWarmUp) {
    counted_ = 0;
    work_ = {};
    seconds_ = encoder_seconds_ = 0;
  }
  ++counted_;
  work_ = {work_.examples + work.examples, work_.tokens + work.tokens};
  seconds_ += whole.count();
  encoder_seconds_ += encoder_seconds;
  recent_seconds_ += whole.count();
}

void StepTimes::log_waiting(int64_t iteration, bool reads_features) {
  constexpr double kWorthMending = 10;  // Seconds.
  const bool starved = recent_wait_ > std::max(kWorthMending, recent_seconds_ / 3);
  const std::string fact =
      fmt::format("iteration {}: {} of the last steps' {} went on waiting for data", iteration,
                  roughly(recent_wait_), roughly(recent_seconds_));
  if (starved) {
    log_warning(fact + (reads_features ? "; put the ``feature_cache`` on a local disk"
                                       : "; put the HDF5 file, uncompressed, on a local disk"));
  } else {
    log_info(fact);
  }
  recent_seconds_ = recent_wait_ = 0;
}

std::string StepTimes::cache_advice(int64_t steps_per_epoch) const {
  const double to_epoch = static_cast<double>(steps_per_epoch) / counted_;
  return fmt::format(
      "the frozen CNN takes {:.0f}% of each step. ``feature_cache`` FILE would run it once, and "
      "cut every later epoch from {} to {}",
      100 * encoder_seconds_ / seconds_, roughly(seconds_ * to_epoch),
      roughly((seconds_ - encoder_seconds_) * to_epoch));
}

}  // namespace limn
