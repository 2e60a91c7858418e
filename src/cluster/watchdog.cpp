#include "watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "limn/process/activity.h"
#include "limn/process/log.h"
#include "roll_call.h"

namespace limn {

Watchdog::Wait::Wait(Watchdog* watchdog) : watchdog_(watchdog) {
  if (watchdog == nullptr) return;
  ++watchdog->waits_;
  watchdog->waiting_ = true;
}

Watchdog::Wait::~Wait() {
  if (watchdog_ != nullptr) watchdog_->waiting_ = false;
}

Watchdog::Watchdog(Transport& transport, std::vector<std::string> names, Seconds timeout)
    : transport_(transport), names_(std::move(names)), timeout_(timeout) {
  std::error_code ignored;
  io_file_ = std::filesystem::canonical("/proc/thread-self/io", ignored);
  const bool leads = transport.place().rank == 0;
  if (transport.carries_heartbeats()) {
    thread_ = std::jthread([this, leads] { leads ? lead() : follow(); });
  } else if (leads) {
    log_warning("this MPI lacks MPI_THREAD_MULTIPLE, so a rank that hangs will not be noticed");
  }
}

Watchdog::~Watchdog() {
  const std::scoped_lock lock(mutex_);
  leaving_ = true;
  woken_.notify_all();
}

// A rank's last heartbeat says that it is leaving, and the leader's last comes after all of those.
// So no message is left unread when MPI ends.
void Watchdog::lead() {
  RollCall roll(names_, timeout_);
  RunningClock clock(timeout_);
  std::vector<bool> dismissed(names_.size());
  dismissed[0] = true;
  for (Seconds since_sent = clock.period(); std::ranges::count(dismissed, false) > 0;) {
    roll.read_line(0, next_heartbeat(clock.period()));
    while (const auto heard = transport_.receive_heartbeat()) roll.read_line(heard->rank, *heard);
    const Seconds time = clock.lap();
    if (const auto cause = roll.advance(time)) end_job(*cause);

    const bool over = roll.all_have_left();
    since_sent += time;
    if (since_sent < clock.period() / 2 && !over) continue;
    since_sent = Seconds(0);
    for (int rank = 1; rank < std::ssize(names_); ++rank) {
      if (!dismissed[rank] && transport_.send_heartbeat(rank, {.leaving = over}))
        dismissed[rank] = over;
    }
  }
}

void Watchdog::follow() {
  // Rank 1 reports a silent leader first. The others wait longer, in case it is stopped too.
  const Seconds patience = timeout_ + (transport_.place().rank == 1 ? Seconds(0) : kTimeToSpeak);
  RunningClock clock(timeout_);
  bool has_left = false;
  for (Seconds silent{0}; silent < patience; silent += clock.lap()) {
    const Heartbeat own = next_heartbeat(clock.period());
    if (!has_left && transport_.send_heartbeat(0, own)) has_left = own.leaving;
    while (const auto heard = transport_.receive_heartbeat()) {
      if (heard->leaving) return;
      silent = Seconds(0);
    }
  }
  end_job(describe_silence({names_[0]}, timeout_));
}

Heartbeat Watchdog::next_heartbeat(Seconds period) {
  std::unique_lock lock(mutex_);
  if (leaving_) {
    // Only the other ranks now keep this process from ending, so it looks for them often.
    woken_.wait_for(lock, std::chrono::milliseconds(2));
  } else {
    woken_.wait_for(lock, period, [&] { return leaving_; });
  }
  const bool waiting = waiting_ || leaving_;
  // A thread that waits inside MPI may read the heartbeats from their sockets, which is no
  // progress.
  if (!waiting) {
    std::string io;
    std::getline(std::ifstream(io_file_), io, '\0');
    if (io != std::exchange(last_io_, io)) ++io_changes_;
  }
  const uint64_t waits = waits_;
  return {.rank = transport_.place().rank,
          .progress = waits + io_changes_ + activity_count() + (leaving_ ? 1 : 0),
          .waits = waits,
          .waiting = waiting,
          .waits_unseen = waits_unseen_,
          .leaving = leaving_};
}

void Watchdog::end_job(const std::string& cause) {
  // Printing and MPI's abort can both hang.
  exit_after(2 * kTimeToSpeak, 1);
  print_last_words(
      fmt::format("{}. No checkpoint is harmed: run the same command with ``resume`` to go on from "
                  "the last. To "
                  "wait longer, set LIMN_RANK_TIMEOUT to more seconds",
                  cause));
  transport_.abort(1);
  std::_Exit(1);
}

}  // namespace limn
