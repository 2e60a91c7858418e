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
  /// The local rank is added to `device`, unless a scheduler has made only one GPU visible.
  int local_rank = 0;
  bool graphs = true;
  bool autotune = false;
  /// Checks each op's indices and synchronises after it, so that an error names the op that caused
  /// it.
  bool debug_sync = false;
  bool wants_cudnn_profile = false;
  LogSink log = discard_log;
};

/// Formats a CUDA version, so that 13000 becomes "13.0".
inline std::string cuda_version_text(int version) {
  return std::to_string(version / 1000).append(".").append(std::to_string(version % 1000 / 10));
}

/// What opening a GPU found out. The fields are filled in step by step, so after a failure they
/// hold what was learnt before it.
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
  std::string architectures;  ///< What our kernels were compiled for, as in "80-real 90".

  std::string name;  ///< Empty until the card is found.
  std::string uuid;  ///< In the form that nvidia-smi prints.
  size_t total_bytes = 0;
  std::optional<size_t> free_with_context;
  std::optional<size_t> free_with_handles;
  bool launched_kernel = false;
  std::string cudnn_profile;  ///< JSON
};

}  // namespace limn
