#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace limn {

/// This many loader threads keep a fast disk, or a slow network, busy.
constexpr int kLoaderThreads = 4;

/// Calls `make(0)`, `make(1)` and so on, on threads of its own, a little ahead of `next`.
template <class Item>
class Prefetcher {
 public:
  Prefetcher(int64_t count, std::function<Item(int64_t)> make, int threads = 1)
      : make_(std::move(make)), count_(count), depth_(threads + 1) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { produce(stop); });
    }
  }

  /// Returns the next item, or throws what `make` threw for it. Call it at most `count` times.
  Item next() {
    std::unique_lock lock(mutex_);
    made_.wait(lock, [&] { return ready_.contains(taken_); });
    std::future<Item> item = std::move(ready_.extract(taken_++).mapped());
    lock.unlock();
    room_.notify_one();
    return item.get();
  }

 private:
  void produce(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return begun_ < count_ && begun_ < taken_ + depth_; };
    while (room_.wait(lock, stop, has_work) && !stop.stop_requested()) {
      const int64_t index = begun_++;
      lock.unlock();
      std::packaged_task<Item(int64_t)> task(std::ref(make_));
      task(index);
      lock.lock();
      ready_[index] = task.get_future();
      made_.notify_one();
    }
  }

  std::function<Item(int64_t)> make_;
  int64_t count_;
  int64_t depth_;
  std::mutex mutex_;
  std::condition_variable made_;
  std::condition_variable_any room_;
  int64_t begun_ = 0;
  int64_t taken_ = 0;
  std::map<int64_t, std::future<Item>> ready_;
  std::vector<std::jthread> threads_;  // Declared last, so that they are joined first.
};

}  // namespace limn
