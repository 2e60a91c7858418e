#include "backend/cuda/status.h"

#include <fmt/format.h>

#include "limn/core/error.h"

namespace limn::cuda {

constexpr std::string_view kMemoryCause =
    "the GPU is probably out of memory; see with nvidia-smi what else is using it, or lower "
    "``batch_size`` or ``micro_batch``";
constexpr std::string_view kFaultCause =
    "a kernel faulted or could not start, as from an index out of range, too little memory or a "
    "failing card; give limn doctor the same flags to tell which";
constexpr std::string_view kBugCause = "this is probably a bug in limn; please report this message";

namespace {

std::string_view likely_cause(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return kMemoryCause;
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorLaunchFailure:
      return kFaultCause;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return "this build has no code for the card; add its compute capability to "
             "CMAKE_CUDA_ARCHITECTURES and build again";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return "the NVIDIA driver is older than the toolkit that built limn; update the driver";
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      return "the driver's library and its kernel module differ in version, as after an update; "
             "reboot";
    case cudaErrorStubLibrary:
      return "the toolkit's stub was loaded in place of the driver; take its stubs folder out of "
             "LD_LIBRARY_PATH";
    case cudaErrorJitCompilerNotFound:
      return "this build has only PTX for the card, and the driver's compiler is missing; add the "
             "card to CMAKE_CUDA_ARCHITECTURES and build again";
    case cudaErrorNoDevice:
      return "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cudaErrorDevicesUnavailable:
      return "another process has the GPU to itself; see nvidia-smi, or pick another with "
             "``gpuid``";
    case cudaErrorLaunchTimeout:
      return "a display's watchdog stopped a kernel; use a GPU that drives no screen";
    case cudaErrorECCUncorrectable:
    case cudaErrorInitializationError:
    case cudaErrorSystemNotReady:
    case cudaErrorUnknown:
      return "the card or its driver is in a bad state; check nvidia-smi and dmesg";
    default:
      return kBugCause;
  }
}

}  // namespace

void fail(std::string_view action, std::string_view status, std::string_view cause) {
  throw Error(fmt::format("{} gave {}: {}", action, status, cause));
}

void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) fail(action, cudaGetErrorName(status), likely_cause(status));
}

}  // namespace limn::cuda
