#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "limn/core/log_sink.h"
#include "limn/nn/device.h"

namespace limn::nn {

/// Runs work the ordinary way the first time, and from a recording after that, where the device
/// has recordings.
class GraphCache {
 public:
  GraphCache(Device& device, LogSink log) : device_(device), log_(std::move(log)) {}

  /// Work with equal keys must give the same ops on the same tensors, and have no other effect.
  void run(std::vector<int64_t> key, const std::function<void()>& work);
  void set_enabled(bool enabled) { enabled_ = enabled; }

 private:
  Device& device_;
  LogSink log_;
  bool enabled_ = true;
  std::map<std::vector<int64_t>, std::unique_ptr<CapturedGraph>> graphs_;
};

}  // namespace limn::nn
