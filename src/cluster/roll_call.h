#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deadline.h"
#include "transport.h"

namespace limn {

/// The leader's record of the ranks' heartbeats, from which it tells which of them hold up the job.
class RollCall {
 public:
  /// `names` has an entry for each rank.
  RollCall(std::vector<std::string> names, Seconds timeout);

  void read_line(int rank, const Heartbeat& heartbeat);
  /// Lets time pass. Once a rank has held up the others for the timeout, this says which and how.
  std::optional<std::string> advance(Seconds time);
  bool all_have_left() const;

 private:
  struct Rank {
    std::string name;
    Heartbeat last;
    Seconds silent{0};   ///< Since its last heartbeat.
    Seconds idle{0};     ///< Since it last made progress.
    Seconds holding{0};  ///< The part of `idle` in which others may have been waiting for it.
  };

  std::string blame() const;

  std::vector<Rank> ranks_;
  Seconds timeout_;
};

/// "rank 1 on node07 has not answered for 600 seconds: ..."
std::string describe_silence(const std::vector<std::string>& names, Seconds timeout);

}  // namespace limn
