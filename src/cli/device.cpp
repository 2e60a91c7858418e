#include "device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "limn/backend/cpu.h"
#include "limn/backend/cuda.h"
#include "limn/core/error.h"
#include "limn/process/log.h"
#include "limn/train/run_request.h"

namespace limn::cli {

std::unique_ptr<nn::Device> open_gpu(const DeviceSettings& settings, GpuFacts& facts,
                                     bool with_cudnn_profile, int local_rank) {
  const GpuOptions options{.device = static_cast<int>(std::max<int64_t>(settings.gpuid, 0)),
                           .local_rank = local_rank,
                           .graphs = settings.cuda_graphs,
                           .autotune = settings.autotune,
                           .debug_sync = settings.debug_sync,
                           .wants_cudnn_profile = with_cudnn_profile,
                           .log = [](LogLevel, std::string_view text) { log_own_warning(text); }};
  std::unique_ptr<Backend> backend = open_cuda_backend(find_cuda_module(), options, &facts);
  const bool halved = backend->info().has_bfloat16 && settings.precision != "fp32";
  return std::make_unique<nn::Device>(std::move(backend),
                                      halved ? DType::kBFloat16 : DType::kFloat32);
}

std::unique_ptr<nn::Device> open_cpu(const DeviceSettings& settings) {
  return std::make_unique<nn::Device>(open_cpu_backend(static_cast<int>(settings.threads)),
                                      DType::kFloat32);
}

namespace {

/// Null if it cannot be used, and need not be.
std::unique_ptr<nn::Device> try_gpu(const DeviceSettings& settings, const Cluster& cluster) {
  std::unique_ptr<nn::Device> gpu;
  std::string reason;
  try {
    GpuFacts facts;
    gpu = open_gpu(settings, facts, false, cluster.place().local_rank);
  } catch (const Error& error) {
    reason = error.what();
  }
  const bool any = cluster.sum(gpu ? 1 : 0) > 0;
  if (gpu) return gpu;
  if (settings.gpuid >= 0 || any) {
    throw Error(
        fmt::format("cannot use {}: {} (limn doctor tells more; --gpuid -1 runs on the CPU)",
                    cluster.size() > 1 ? "a GPU" : fmt::format("GPU {}", settings.gpuid), reason));
  }
  log_info("using the CPU, since no GPU can be used: " + reason);
  return nullptr;
}

void log_ranks(const Cluster& cluster, const nn::Device& device, int64_t threads) {
  const int machines = cluster.sum(cluster.place().local_rank == 0 ? 1 : 0);
  const std::string& name = device.info().name;
  const auto names = cluster.gather_lists(name.substr(0, name.find(' ')));
  std::string here;
  const std::vector<Place> places = cluster.gather(cluster.place());
  for (const Place& place : places) {
    if (place.machine == 0) here += ' ' + names[place.rank];
  }
  const std::string on_cpu =
      threads > 0 ? fmt::format("; this one has {} of the CPU's threads", threads) : "";
  log_info(fmt::format("{} ranks on {} machine{}{}", cluster.size(), machines,
                       machines > 1 ? "s" : "",
                       device.info().is_gpu ? "; this machine's use" + here : on_cpu));
}

}  // namespace

std::unique_ptr<nn::Device> open_device(DeviceSettings settings, const Cluster& cluster) {
  const int own_cores = cluster.own_cores();
  if (cluster.size() > 1 && settings.threads == 0 && std::getenv("OMP_NUM_THREADS") == nullptr)
    settings.threads = own_cores;
  std::unique_ptr<nn::Device> device = settings.gpuid == -1 ? nullptr : try_gpu(settings, cluster);
  if (!device) device = open_cpu(settings);
  require_precision(*device, settings);
  if (cluster.size() > 1) log_ranks(cluster, *device, settings.threads);
  return device;
}

}  // namespace limn::cli
