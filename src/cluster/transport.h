// All that the MPI module gives the program.
#pragma once

#include <chrono>
#include <span>
#include <stop_token>

#include "limn/cluster/cluster.h"

namespace limn {

/// One thread at a time may call it. Waiting for other ranks leaves the core free.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual Place place() const = 0;
  /// Every rank gives as many bytes. Without `to_all`, only rank 0's `all` is filled.
  virtual void gather(std::span<const std::byte> own, void* all, bool to_all) = 0;
  /// From rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
  /// In place. Once `stop` is raised it may return early, and no more sums can be made.
  virtual void sum(std::span<float> values, const std::stop_token& stop) = 0;
  virtual bool all_arrive_within(std::chrono::milliseconds limit) = 0;
  virtual void abort(int status) = 0;
};

/// Null unless a launcher has started several processes. Throws if they cannot reach each other.
std::unique_ptr<Transport> open_transport();

}  // namespace limn

/// Null if `abi`, a digest of the headers that the two share, is not the module's own. The caller
/// owns the result.
extern "C" limn::Transport* limn_mpi_open(const char* abi);
