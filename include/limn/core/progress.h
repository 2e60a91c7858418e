#pragma once

#include <cstdint>
#include <string_view>
#include "limn/core/log_sink.h"

namespace limn {

/// Watches long tasks, takes their messages and may cancel them. This base class does none of that;
/// the command line supplies one that does.
/// Tasks nest: one begun inside another hides it until it ends. One thread makes all the calls.
class Progress {
 public:
  static constexpr int64_t kUnknownTotal = -1;

  struct Task {
    std::string_view title;
    std::string_view unit;  ///< Plural, such as "images". "bytes" are shown as MB.
    int64_t total = kUnknownTotal;
    int64_t already_done = 0;  ///< Work from an earlier run, left out of the rate.
  };

  virtual ~Progress() = default;
  virtual void begin(const Task& /*task*/) {}
  virtual void update(int64_t /*done*/, std::string_view /*note*/) {}
  virtual void end() noexcept {}
  virtual void log(LogLevel /*level*/, std::string_view /*message*/) {}
  /// Long work calls this often, and stops by the exception that it throws.
  virtual void throw_if_cancelled() const {}
};

/// A task that ends with its scope.
class ProgressScope {
 public:
  ProgressScope(Progress& progress, const Progress::Task& task) : progress_(progress) {
    progress_.begin(task);
  }
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;
  ~ProgressScope() { progress_.end(); }

  void update(int64_t done, std::string_view note = {}) { progress_.update(done, note); }

 private:
  Progress& progress_;
};

}  // namespace limn
