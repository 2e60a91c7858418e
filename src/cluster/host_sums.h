#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "transport.h"
#include "watchdog.h"

namespace limn {

/// For tensors in the host's memory. MPI moves nothing between calls, so a thread makes them.
class HostSums final : public Collective {
 public:
  HostSums(Transport& transport, Watchdog& watchdog);

  void all_reduce(const Tensor& values) override;
  void wait_for_all_reduces() override;
  void abort_all_reduces() noexcept override { worker_ = {}; }

 private:
  void work(const std::stop_token& stop);

  Transport& transport_;
  Watchdog& watchdog_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::span<float>> waiting_;  ///< The first may be under way.
  std::exception_ptr failure_;
  std::jthread worker_;  // Last, so that it stops before the rest goes.
};

}  // namespace limn
