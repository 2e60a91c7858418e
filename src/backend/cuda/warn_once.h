#pragma once

#include <string_view>
#include <utility>

#include "limn/backend/gpu.h"

namespace limn::cuda {

/// Logs only the first of its messages, because a model has many layers to which one would apply.
class WarnOnce {
 public:
  explicit WarnOnce(const GpuOptions& options) : log_(options.log) {}

  void operator()(std::string_view message) {
    if (const LogSink log = std::exchange(log_, nullptr)) log(LogLevel::kWarning, message);
  }

 private:
  LogSink log_;
};

}  // namespace limn::cuda
