#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "deadline.h"
#include "limn/core/file.h"
#include "transport.h"

namespace limn {

/// Ends the job if a rank is stopped or hangs. A thread on each rank sends the leader heartbeats,
/// which say whether the thread that made this object is making progress, and watches for the
/// leader's own. It interrupts no wait, so it serves for MPI, NCCL and the GPU alike.
class Watchdog {
 public:
  /// While one exists, this rank is waiting for the others. All ranks make them in the same order.
  class Wait {
   public:
    /// It does nothing if `watchdog` is null.
    explicit Wait(Watchdog* watchdog);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    Watchdog* watchdog_;
  };

  /// `names` has an entry for each rank, and all ranks give the same `timeout`.
  Watchdog(Transport& transport, std::vector<std::string> names, Seconds timeout);
  /// Waits, still watching, until all the ranks have come this far.
  ~Watchdog();

  Seconds timeout() const { return timeout_; }
  /// From now on, any wait for the GPU may be a wait for the other ranks' gradients.
  void expect_unseen_waits() { waits_unseen_ = true; }

 private:
  void lead();
  void follow();
  /// Sleeps until the next heartbeat is due, and returns it.
  Heartbeat next_heartbeat(Seconds period);
  void end_job(const std::string& cause);

  Transport& transport_;
  std::vector<std::string> names_;
  Seconds timeout_;
  std::atomic<uint64_t> waits_ = 0;
  std::atomic<bool> waiting_ = false;
  std::atomic<bool> waits_unseen_ = false;

  Path io_file_;  ///< The kernel's count of what the watched thread has read and written.
  std::string last_io_;
  uint64_t io_changes_ = 0;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool leaving_ = false;
  std::jthread thread_;  // Declared last, so that it is joined first.
};

}  // namespace limn
