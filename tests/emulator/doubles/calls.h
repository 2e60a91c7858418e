// What all calls into the doubles share: settings, injected faults, and the report of a broken
// rule. The settings are environment variables, with their defaults in brackets:
//
//   LIMN_EMULATED_DEVICES     The number of GPUs [1].
//   LIMN_EMULATED_DRIVER      The newest CUDA that the driver supports, as 12040 for 12.4; 0 is no
//                             driver [the toolkit's].
//   LIMN_EMULATED_CAPABILITY  The compute capability; below 80 there is no bf16 [90].
//   LIMN_EMULATED_MEMORY_MIB  Device memory [8192].
//   LIMN_EMULATED_ORDER       The order of blocks, warps and lanes: forward, reverse or shuffled
//                             [each in turn].
//   LIMN_EMULATED_NO_FUSION   With 1, neither library offers a fused bias or ReLU [0].
//   LIMN_EMULATED_BROKEN      Which engines and algorithms are offered and then fail to run: first,
//                             fused or all.
//   LIMN_EMULATED_PROFILE     A file from `limn doctor --cudnn_profile`, for cuDNN to plan with
//                             [that of a card with the capability].
//   LIMN_EMULATED_FASTEST     Which of cuBLASLt's three algorithms is fastest [0].
//   LIMN_EMULATED_LIBRARY     Another version for cudart, cublasLt or cudnn, as in cudnn:90100.
//   LIMN_EMULATED_TROUBLE     hang or crash (when starting), cache (a bad JIT cache) or arithmetic
//                             (wrong results).
//   LIMN_EMULATED_COUNTS      A file that gets the counts of launches, allocations, waits and
//                             all-reduces at exit.
//   LIMN_EMULATED_DRY         With 1, kernels are counted and not run, and new memory is zero [0].
//   LIMN_EMULATED_FAULT       FUNCTION[:N[:STATUS]] fails that function's Nth call, as in
//                             cudnnBackendExecute:40. With kernel:N, our Nth kernel faults when it
//                             runs. After either of those two examples, every later call fails.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <type_traits>

namespace limn::emulator {

/// The one T of the process. It is never destroyed, as a back end may outlive static objects.
template <class T>
T& lasting() {
  static T& instance = *new T();
  return instance;
}

/// An environment variable, read afresh so that a test may change it. Empty if unset.
std::string_view setting(const char* name);
int64_t setting(const char* name, int64_t otherwise);

/// 90 stands for 9.0.
inline int compute_capability() {
  return static_cast<int>(setting("LIMN_EMULATED_CAPABILITY", 90));
}

inline bool only_counts() { return setting("LIMN_EMULATED_DRY", 0) != 0; }

/// Whether cuDNN and cuBLASLt claim to have no kernel with a bias or a ReLU fused in.
inline bool refuses_fusion() { return setting("LIMN_EMULATED_NO_FUSION", 0) != 0; }

/// Whether LIMN_EMULATED_BROKEN says that an engine or algorithm, which its library has offered in
/// this place, fails when it is run.
inline bool is_broken(int64_t rank, bool fused) {
  const std::string_view which = setting("LIMN_EMULATED_BROKEN");
  return which == "all" || (which == "first" && rank == 0) || (which == "fused" && fused);
}

/// `usual`, unless LIMN_EMULATED_LIBRARY is "<library>:<version>".
int64_t library_version(std::string_view library, int64_t usual);

/// Counts this call, and gives a status if LIMN_EMULATED_FAULT says that it should fail.
std::optional<int> injected_fault(std::string_view function, int usual_status);

/// What the host has done. LIMN_EMULATED_COUNTS names a file that gets these when the process ends.
struct Counters {
  int64_t allocations = 0;
  /// Calls that block until the card has nothing left to do, which then idles until the host is
  /// back.
  int64_t waits = 0;
  /// Waits for work that has a graph launch queued behind it. They only keep the host from running
  /// further ahead, and the card never notices them.
  int64_t paces = 0;
  int64_t graph_launches = 0;
  /// Kernels and library calls outside a graph.
  int64_t single_launches = 0;
  int64_t uploaded_bytes = 0;
  int64_t all_reduces = 0;

  bool operator==(const Counters& other) const = default;
};

struct DeviceState {
  std::recursive_mutex mutex;
  /// As on a card, once queued work has failed, every later call does.
  cudaError_t fault = cudaSuccess;
  Counters counters;
  /// What slow algorithms have added to the clock that events read.
  double lost_seconds = 0;
};

inline DeviceState& device() { return lasting<DeviceState>(); }

/// For the emulator's own tests. On a card, this takes a new process.
void forget_faults();

template <class Status>
struct Refusal {
  Status status;
};

void complain(std::string_view reason);

/// Ends the call with `status`, and gives the reason on standard error.
template <class Status>
[[noreturn]] void refuse(Status status, std::string_view reason) {
  complain(reason);
  throw Refusal<Status>{status};
}

template <class Status>
void require(bool rule_holds, Status status, std::string_view reason) {
  if (!rule_holds) refuse(status, reason);
}

/// Runs `action` as the API function `name`. `failure` is its status for an injected fault and, in
/// a library, for anything that the runtime beneath it refuses.
template <class Status, class Action>
Status call(std::string_view name, Status failure, const Action& action) {
  const std::scoped_lock lock(device().mutex);
  const auto translate = [&](cudaError_t status) {
    const bool passes = status == cudaSuccess || std::is_same_v<Status, cudaError_t>;
    return passes ? static_cast<Status>(status) : failure;
  };
  if (device().fault != cudaSuccess) return translate(device().fault);
  if (const auto status = injected_fault(name, failure)) return static_cast<Status>(*status);
  try {
    try {
      action();
    } catch (const Refusal<Status>& refusal) {
      return refusal.status;
    }
  } catch (const Refusal<cudaError_t>& refusal) {
    return translate(refusal.status);
  }
  return translate(device().fault);
}

}  // namespace limn::emulator
