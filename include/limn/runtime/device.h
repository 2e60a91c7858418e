// The only place that picks a back end.
#pragma once

#include <memory>
#include <string>

#include "limn/backend/gpu.h"
#include "limn/core/fields.h"
#include "limn/core/log_sink.h"
#include "limn/nn/device.h"

namespace limn {

struct DeviceSettings {
  static constexpr int64_t kCpu = -1;
  static constexpr int64_t kAny = -2;  ///< The first GPU if it can be used, and otherwise the CPU.

  int64_t gpuid = kAny;
  std::string backend = "cudnn";
  std::string precision = "auto";
  int64_t threads = 0;
  bool cuda_graphs = true;
  bool autotune = false;
  bool debug_sync = false;

  Fields fields();
};

/// Opens the device that `gpuid` asks for.
std::unique_ptr<nn::Device> open_device(const DeviceSettings& settings,
                                        const LogSink& log = discard_log);

// Its parts, for a job of several processes and for limn doctor.

/// `options` supplies what the settings do not. `facts` is filled in even if the GPU cannot be
/// used.
std::unique_ptr<nn::Device> open_gpu(const DeviceSettings& settings, GpuOptions options,
                                     GpuFacts* facts = nullptr);
std::unique_ptr<nn::Device> open_cpu(const DeviceSettings& settings);
/// Throws if the device lacks the precision that was asked for.
void require_precision(const nn::Device& device, const DeviceSettings& settings);
/// The message for when `which` GPU is needed and cannot be used.
std::string gpu_refusal(const std::string& which, const std::string& reason);

}  // namespace limn
