// What the program and the CUDA module tell each other when a GPU is opened.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "limn/core/log_sink.h"

namespace limn {

struct GpuOptions {
  int device = 0;
  /// Is added to `device`, unless a scheduler has left this process just one to see.
  int local_rank = 0;
  bool graphs = true;
  bool autotune = false;
  /// Waits after each op, so that a fault is laid at the right door, and checks indices before it.
  bool debug_sync = false;
  bool wants_cudnn_profile = false;
  LogSink log = discard_log;
};

/// "13.0" for 13000.
inline std::string cuda_version_text(int version) {
  return std::to_string(version / 1000).append(".").append(std::to_string(version % 1000 / 10));
}

/// Filled in as far as opening gets, so a failure leaves what came before it.
struct GpuFacts {
  struct Library {
    std::string name;
    std::string version;
    std::string path;
  };

  std::vector<Library> libraries;
  /// CUDA versions, with 13000 for 13.0: the driver's newest, ours, and the one cuDNN was built
  /// for.
  int driver_cuda = 0;
  int runtime_cuda = 0;
  int cudnn_cuda = 0;
  /// Compute capabilities, with 90 for 9.0.
  int capability = 0;
  int newest_capability_in_cudnn = 0;
  std::string architectures;  ///< Of our kernels, by CMake's names: "80-real 90".

  std::string name;  ///< Empty until the card is found.
  std::string uuid;  ///< As nvidia-smi prints it.
  size_t total_bytes = 0;
  std::optional<size_t> free_with_context;
  std::optional<size_t> free_with_handles;
  bool launched_kernel = false;
  std::string cudnn_profile;  ///< JSON
};

}  // namespace limn
