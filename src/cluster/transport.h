// All that the MPI module gives the program.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <stop_token>

#include "limn/cluster/cluster.h"

namespace limn {

/// What a rank's watchdog tells another's.
struct Heartbeat {
  int rank = 0;
  uint64_t progress = 0;      ///< It changes whenever the rank makes progress.
  uint64_t waits = 0;         ///< How many waits for the other ranks it has begun.
  bool waiting = false;       ///< It is in such a wait now.
  bool waits_unseen = false;  ///< It may also wait for them inside its GPU's libraries.
  bool leaving = false;       ///< Its work is over, and this heartbeat is its last.
};

/// One thread at a time may make exchanges. Waiting for other ranks leaves the core free.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual Place place() const = 0;
  /// Every rank gives as many bytes. Without `to_all`, only rank 0's `all` is filled.
  virtual void gather(std::span<const std::byte> own, void* all, bool to_all) = 0;
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
  /// Sums `values` over the ranks, in place. Once `stop` is requested it may return early, and no
  /// further all-reduce is possible.
  virtual void all_reduce(std::span<float> values, const std::stop_token& stop) = 0;
  virtual bool all_arrive_within(std::chrono::milliseconds limit) = 0;
  virtual void abort(int status) = 0;

  /// Whether one more thread may call the two below, and `abort`, at any time.
  virtual bool carries_heartbeats() const = 0;
  /// Never blocks. Returns false if nothing was sent, as when the last heartbeat to `rank` is still
  /// under way.
  virtual bool send_heartbeat(int rank, const Heartbeat& heartbeat) = 0;
  /// Never blocks. Each rank's heartbeats arrive in the order in which they were sent.
  virtual std::optional<Heartbeat> receive_heartbeat() = 0;
};

/// Connects one of several `processes` that a launcher has started. Throws if they cannot reach
/// each other.
std::unique_ptr<Transport> open_transport(long processes);

}  // namespace limn

/// Returns null if `abi`, a digest of the headers that the two share, is not the module's own. The
/// caller owns the result.
extern "C" limn::Transport* limn_mpi_open(const char* abi);
