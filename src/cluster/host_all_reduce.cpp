#include "host_all_reduce.h"

namespace limn {

HostAllReduce::HostAllReduce(Transport& transport, Watchdog& watchdog)
    : transport_(transport),
      watchdog_(watchdog),
      worker_([this](const std::stop_token& stop) { work(stop); }) {}

void HostAllReduce::all_reduce(const Tensor& values) {
  const std::scoped_lock lock(mutex_);
  waiting_.emplace_back(values.as<float>(), values.elements());
  changed_.notify_all();
}

void HostAllReduce::wait_for_all_reduces() {
  const Watchdog::Wait wait(&watchdog_);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_.empty() || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void HostAllReduce::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!failure_ && changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    const std::span<float> values = waiting_.front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      transport_.all_reduce(values, stop);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    waiting_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace limn
