// How long ranks wait for each other, and how a process ends whose wait has run out.
#pragma once

#include <chrono>
#include <string>
#include <thread>

namespace limn {

using Seconds = std::chrono::duration<double>;

/// Reads the timeout from LIMN_RANK_TIMEOUT, where 0 means infinite.
Seconds rank_timeout();

/// The time that the other ranks get to print their own message, before a rank ends the job.
inline constexpr Seconds kTimeToSpeak{5};

/// Measures time in which this process was running, so that a job which is suspended as a whole and
/// then continued finds no deadline passed.
class RunningClock {
 public:
  explicit RunningClock(Seconds timeout);

  /// How often to call `lap`.
  Seconds period() const { return period_; }
  /// The time since the last call, but at most two periods.
  Seconds lap();

 private:
  Seconds period_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

/// Prints "limn: <message>" without stdio, whose lock a thread that hangs may hold.
void print_last_words(const std::string& message);

/// Ends the process with `status` after `delay`, whatever its other threads are doing then.
void exit_after(Seconds delay, int status);

/// Prints `message` and ends the process, unless it is destroyed within `timeout`. It guards the
/// start and the end of MPI, when the ranks cannot send each other heartbeats.
class Deadline {
 public:
  Deadline(Seconds timeout, std::string message);

 private:
  std::jthread timer_;
};

}  // namespace limn
