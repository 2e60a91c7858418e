#include "limn/runtime/device.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/backend/cpu.h"
#include "limn/backend/cuda.h"
#include "limn/core/error.h"

namespace limn {

Fields DeviceSettings::fields() {
  return {
      {"gpuid", &gpuid, "Which GPU; -1 is the CPU (default: a GPU if usable, else the CPU)", kCpu},
      Field{"backend", &backend, "Ignored: a GPU always uses cuDNN"}.one_of({"cudnn", "nn"}),
      Field{"precision", &precision,
            "fp32 is exact. auto is bf16 on a GPU, or fp16 on an older one; on a CPU it is int8 "
            "for a frozen SigLIP encoder, and else fp32"}
          .one_of({"auto", "fp32", "bf16", "fp16", "int8"}),
      {"threads", &threads, "CPU threads; 0 is all cores", 0, 1024},
      {"cuda_graphs", &cuda_graphs, "On a GPU, replay training steps and searches as CUDA graphs"},
      {"autotune", &autotune,
       "On a GPU, time the libraries' first few kernels and keep the fastest; runs then differ in "
       "rounding, so resuming is no longer exact"},
      {"debug_sync", &debug_sync,
       "On a GPU, wait for each operation and check its indices, to find which one fails; slow"},
  };
}

std::unique_ptr<nn::Device> open_device(const DeviceSettings& settings, const LogSink& log) {
  std::unique_ptr<nn::Device> device;
  try {
    if (settings.gpuid != DeviceSettings::kCpu) device = open_gpu(settings, {.log = log});
  } catch (const Error& error) {
    if (settings.gpuid >= 0)
      throw Error(gpu_refusal(fmt::format("GPU {}", settings.gpuid), error.what()));
    log(LogLevel::kInfo, fmt::format("using the CPU, since no GPU can be used: {}", error.what()));
  }
  if (!device) device = open_cpu(settings);
  require_precision(*device, settings);
  return device;
}

std::unique_ptr<nn::Device> open_gpu(const DeviceSettings& settings, GpuOptions options,
                                     GpuFacts* facts) {
  options.device = static_cast<int>(std::max<int64_t>(settings.gpuid, 0));
  options.graphs = settings.cuda_graphs;
  options.autotune = settings.autotune;
  options.debug_sync = settings.debug_sync;
  std::unique_ptr<Backend> backend = open_cuda_backend(find_cuda_module(), options, facts);
  DType type = backend->info().has_bfloat16 && settings.precision != "fp16" ? DType::kBFloat16
                                                                            : DType::kFloat16;
  if (settings.precision == "fp32") type = DType::kFloat32;
  return std::make_unique<nn::Device>(std::move(backend), type);
}

std::unique_ptr<nn::Device> open_cpu(const DeviceSettings& settings) {
  std::optional<ops::ProductPrecision> frozen;
  if (settings.precision != "auto") {
    frozen = settings.precision == "int8"   ? ops::ProductPrecision::kInt8
             : settings.precision == "bf16" ? ops::ProductPrecision::kBFloat16
                                            : ops::ProductPrecision::kExact;
  }
  return std::make_unique<nn::Device>(open_cpu_backend(static_cast<int>(settings.threads)),
                                      DType::kFloat32, frozen);
}

void require_precision(const nn::Device& device, const DeviceSettings& settings) {
  const DeviceInfo& info = device.info();
  const std::string& asked = settings.precision;
  if (asked == "int8" && info.is_gpu)
    throw Error("``precision`` int8 is for a CPU; use ``precision`` auto, or ``gpuid`` -1");
  if ((asked == "bf16" && !info.has_bfloat16 && !info.has_bfloat16_products) ||
      (asked == "fp16" && !info.is_gpu)) {
    throw Error(fmt::format("{} has no {}; use ``precision`` auto, {} or fp32", info.name, asked,
                            info.is_gpu ? "fp16" : "int8"));
  }
}

std::string gpu_refusal(const std::string& which, const std::string& reason) {
  return fmt::format("cannot use {}: {} (limn doctor tells more; ``gpuid`` -1 runs on the CPU)",
                     which, reason);
}

}  // namespace limn
