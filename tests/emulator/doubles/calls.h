// What all calls into the doubles share: settings, injected faults, and the report of a broken
// rule. docs/cuda.md lists the settings.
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
