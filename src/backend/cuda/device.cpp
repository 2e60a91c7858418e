#include "backend/cuda/device.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <string>

#include "backend/cuda/status.h"
#include "limn/core/error.h"

namespace limn::cuda {
namespace {

/// cuDNN and cuBLAS write 9.19.0 as 91900.
std::string library_version_text(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

template <class Function>
std::string file_of(Function* function) {
  Dl_info place{};
  return dladdr(reinterpret_cast<void*>(function), &place) != 0 ? place.dli_fname : "unknown";
}

void require_libraries(GpuFacts& facts) {
  constexpr size_t kCudaMajor = CUDART_VERSION / 1000;
  constexpr size_t kOldestCublas = kCudaMajor * 10000;
  // These are the first cuDNN 9 releases for each major version of CUDA.
  constexpr size_t kOldestCudnn = kCudaMajor >= 13 ? 91200 : 90000;

  check(cudaDriverGetVersion(&facts.driver_cuda), "cudaDriverGetVersion");
  // A runtime that cannot reach the driver may not report its version, and the next check says why.
  if (cudaRuntimeGetVersion(&facts.runtime_cuda) != cudaSuccess)
    facts.runtime_cuda = CUDART_VERSION;
  facts.cudnn_cuda = static_cast<int>(cudnnGetCudartVersion());
  facts.newest_capability_in_cudnn = static_cast<int>(cudnnGetMaxDeviceVersion() / 10);
  facts.libraries = {
      {"the CUDA runtime", cuda_version_text(facts.runtime_cuda), file_of(cudaDriverGetVersion)},
      {"cuBLASLt", library_version_text(cublasLtGetVersion()), file_of(cublasLtMatmulDescCreate)},
      {"cuDNN", library_version_text(cudnnGetVersion()), file_of(cudnnBackendCreateDescriptor)}};

  const auto require = [](bool new_enough, const GpuFacts::Library& library,
                          const std::string& oldest) {
    if (new_enough) return;
    throw Error(
        fmt::format("{} is version {} ({}), but this build needs {} or later; put a newer one's "
                    "folder first in "
                    "LD_LIBRARY_PATH, or build again with scripts/build.sh --with-cuda",
                    library.name, library.version, library.path, oldest));
  };
  require(facts.runtime_cuda >= CUDART_VERSION, facts.libraries[0],
          cuda_version_text(CUDART_VERSION));
  require(cublasLtGetVersion() >= kOldestCublas, facts.libraries[1],
          library_version_text(kOldestCublas));
  require(cudnnGetVersion() >= kOldestCudnn, facts.libraries[2],
          library_version_text(kOldestCudnn));
}

/// The runtime gives the same status for an old driver and for none.
[[noreturn]] void refuse_driver(int driver) {
  if (driver == 0) throw Error("no NVIDIA driver was found; install one, and check nvidia-smi");
  throw Error(fmt::format(
      "the NVIDIA driver supports CUDA up to {}, but limn was built with CUDA {}; update the "
      "driver, or build with an older toolkit",
      cuda_version_text(driver), cuda_version_text(CUDART_VERSION)));
}

int count_devices(int driver) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) refuse_driver(driver);
  check(status, "looking for GPUs");
  return count;
}

[[noreturn]] void refuse_device(int device, int count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  throw Error(
      fmt::format("there is no GPU {}: {} visible{}; give ``gpuid`` {}, or -1 for the CPU", device,
                  count == 1 ? "1 is" : fmt::format("{} are", count),
                  visible != nullptr ? fmt::format(" with CUDA_VISIBLE_DEVICES={}", visible) : "",
                  count == 1 ? "0" : fmt::format("0 to {}", count - 1)));
}

std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

}  // namespace

DeviceInfo choose_device(GpuOptions& options, GpuFacts& facts) {
  facts.architectures = LIMN_CUDA_ARCHITECTURES;
  require_libraries(facts);
  const int count = count_devices(facts.driver_cuda);
  if (options.device < 0 || options.device >= count) refuse_device(options.device, count);
  const int device = options.device += count > 1 ? options.local_rank : 0;
  if (device >= count) {
    throw Error(fmt::format(
        "this machine's rank {} would take GPU {}, but {} are visible; start one rank for each GPU",
        options.local_rank, device, count));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  facts.name = fmt::format("cuda:{} {}", device, static_cast<const char*>(properties.name));
  facts.uuid = uuid_text(properties.uuid);
  facts.capability = 10 * properties.major + properties.minor;
  facts.total_bytes = properties.totalGlobalMem;
  return {.name = facts.name,
          .is_gpu = true,
          .has_bfloat16 = properties.major >= 8,
          .image_channels = 8,
          .tile = 64,
          .pads_sequences = true};
}

}  // namespace limn::cuda
