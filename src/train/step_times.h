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

  struct Work {
    int64_t examples = 0;
    int64_t tokens = 0;
  };

  void add(std::chrono::duration<double> whole, double encoder_seconds, const Work& work);
  /// The part of the coming step that went on waiting for its batch.
  void add_wait(std::chrono::duration<double> wait) { recent_wait_ += wait.count(); }
  /// Logs the time spent on waiting for data since the last call.
  void log_waiting(int64_t iteration, bool reads_features);

  int64_t steps() const { return steps_; }
  double per_second(int64_t Work::*what) const { return counted_ > 0 ? work_.*what / seconds_ : 0; }
  /// Says in a sentence how much time a feature cache would save.
  std::string cache_advice(int64_t steps_per_epoch) const;

 private:
  int64_t steps_ = 0;
  int64_t counted_ = 0;
  Work work_;
  double seconds_ = 0;
  double encoder_seconds_ = 0;
  double recent_seconds_ = 0;
  double recent_wait_ = 0;
};

}  // namespace limn
