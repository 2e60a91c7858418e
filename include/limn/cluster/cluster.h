// The processes of one job. Each runs the same code, on its share of the work.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "limn/backend/backend.h"

namespace limn {

class Transport;
class Watchdog;

struct Place {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< The rank among the processes on this machine.
  int local_size = 1;
  int machine = 0;  ///< The lowest rank on this machine.
};

/// A contiguous range of a list's entries.
struct Share {
  int64_t first = 0;
  int64_t count = 0;
};

class Cluster {
 public:
  /// Makes a cluster of one process.
  Cluster();
  /// Joins the processes that mpirun or srun has started. A process that was started alone does not
  /// load MPI.
  static Cluster join();
  static const Cluster& alone();
  ~Cluster();

  const Place& place() const { return place_; }
  int size() const { return place_.size; }
  /// Whether this is the leader, rank 0, which alone logs and writes files.
  bool leads() const { return place_.rank == 0; }
  /// This rank's part of `count` items, which are split as evenly as possible in rank order. No
  /// share is larger than the leader's.
  Share share_of(int64_t count) const;

  // The calls below are collective: every rank must make them in the same order. A rank that keeps
  // the others waiting for LIMN_RANK_TIMEOUT seconds without making progress ends the job.

  /// Returns every rank's value (an all-gather).
  template <class T>
  std::vector<T> gather(const T& own) const {
    std::vector<T> all(size());
    exchange(std::as_bytes(std::span(&own, 1)), all.data(), true);
    return all;
  }

  /// Returns every rank's string or vector. Without `to_all`, only the leader gets them.
  template <class List>
  std::vector<List> gather_lists(List own, bool to_all = true) const {
    const std::vector<size_t> sizes = gather(own.size());
    own.resize(std::ranges::max(sizes));
    List padded;
    padded.resize(to_all || leads() ? own.size() * sizes.size() : 0);
    exchange(std::as_bytes(std::span(own)), padded.data(), to_all);
    std::vector<List> lists;
    for (size_t rank = 0; (to_all || leads()) && rank < sizes.size(); ++rank) {
      const auto first = padded.begin() + rank * own.size();
      lists.emplace_back(first, first + sizes[rank]);
    }
    return lists;
  }

  /// Returns the leader's vector on every rank.
  template <class T>
  std::vector<T> broadcast(std::vector<T> values) const {
    values.resize(gather(values.size())[0]);
    spread(std::as_writable_bytes(std::span(values)));
    return values;
  }

  template <class T>
  T sum(const T& own) const {
    const std::vector<T> all = gather(own);
    return std::accumulate(all.begin(), all.end(), T());
  }

  void wait_for_all() const { gather(0); }
  /// Throws on every rank unless all have this value.
  void require_same(const std::string& what, const std::string& value) const;
  /// If a signal cuts any rank's `work` short, throws Interrupted on all of them. `work` must make
  /// no collective call itself.
  void together(const std::function<void()>& work) const;
  /// How many cores this rank should use, given that other ranks may share its affinity mask.
  int own_cores() const;
  /// This rank's part of the host's free memory, under each limit that it shares with other ranks.
  size_t own_memory() const;
  /// Sets up all-reduces of the back end's tensors. Returns null for a single process.
  std::unique_ptr<Collective> connect(Backend& backend) const;

  // A rank that has failed may make the calls below, whatever the others are doing.

  /// Whether all the ranks make this call within `limit`.
  bool all_arrive_within(std::chrono::milliseconds limit) const;
  /// Ends the whole job.
  [[noreturn]] void abort(int status) const;
  /// This rank's name for messages, such as "rank 3 on node07".
  std::string name() const;

 private:
  Cluster(std::unique_ptr<Transport> transport, std::chrono::duration<double> timeout);
  void exchange(std::span<const std::byte> own, void* all, bool to_all) const;
  void spread(std::span<std::byte> bytes) const;

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Watchdog> watchdog_;
  Place place_;
};

}  // namespace limn
