#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace limn {

/// How long this process's steps take.
class StepTimes {
 public:
  /// The first steps also plan convolutions and take memory. They count only while there are no
  /// others.
  static constexpr int64_t kWarmUp = 2;

  void add(std::chrono::duration<double> whole, double encoder_seconds);
  /// The part of the coming step that went on waiting for its batch.
  void add_wait(std::chrono::duration<double> wait) { recent_wait_ += wait.count(); }
  /// Logs the time spent on waiting for data since the last call.
  void log_waiting(int64_t iteration, bool reads_features);

  int64_t steps() const { return steps_; }
  double steps_per_second() const;
  /// Says in a sentence how much time a feature cache would save.
  std::string cache_advice(int64_t steps_per_epoch) const;

 private:
  int64_t steps_ = 0;
  int64_t counted_ = 0;
  double seconds_ = 0;
  double encoder_seconds_ = 0;
  double recent_seconds_ = 0;
  double recent_wait_ = 0;
};

}  // namespace limn
