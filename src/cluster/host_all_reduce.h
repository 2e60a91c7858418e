#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "transport.h"
#include "watchdog.h"

namespace limn {

/// All-reduces tensors in host memory. MPI makes progress only inside its calls, so a worker thread
/// makes them while the backward pass goes on.
class HostAllReduce final : public Collective {
 public:
  HostAllReduce(Transport& transport, Watchdog& watchdog);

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
  std::jthread worker_;  // Declared last, so that it is joined first.
};

}  // namespace limn
