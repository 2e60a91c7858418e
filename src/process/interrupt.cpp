#include "limn/process/interrupt.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <string>
#include <string_view>

#include "bus_error.h"
#include "limn/process/activity.h"

namespace limn {
namespace {

using Clock = std::chrono::steady_clock;

struct StopSignal {
  int number;
  const char* name;
};

/// mpirun passes SIGUSR1 and SIGUSR2 on and then waits, whereas after SIGINT or SIGTERM it soon
/// kills. Batch systems warn of their time limits with those two and with SIGXCPU.
constexpr std::array kStopSignals{
    StopSignal{SIGINT, "SIGINT"},   StopSignal{SIGTERM, "SIGTERM"}, StopSignal{SIGHUP, "SIGHUP"},
    StopSignal{SIGPIPE, "SIGPIPE"}, StopSignal{SIGUSR1, "SIGUSR1"}, StopSignal{SIGUSR2, "SIGUSR2"},
    StopSignal{SIGXCPU, "SIGXCPU"}, StopSignal{SIGALRM, "SIGALRM"}, StopSignal{SIGPWR, "SIGPWR"}};

/// timeout(1) and other wrappers send one Ctrl-C twice, to the process and to its group. Nobody
/// presses a key twice this fast.
constexpr std::chrono::milliseconds kSameKeystroke{30};

std::atomic<int> arrived{0};
std::atomic<Clock::time_point> first_ctrl_c{};

/// Unlike the logger, this may be called from a signal handler.
void write_error(std::string_view text) {
  const int saved = errno;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  errno = saved;
}

void handle(int signal) {
  // Ctrl-C also ends a pipe's reader, and the SIGPIPE that follows is not the cause.
  int none = 0;
  arrived.compare_exchange_strong(none, signal);
  if (signal != SIGINT) return;

  const Clock::time_point now = Clock::now();
  if (Clock::time_point first; first_ctrl_c.compare_exchange_strong(first, now)) {
    write_error("\nStopping at the next safe point. A second Ctrl-C ends limn at once.\n");
  } else if (now - first > kSameKeystroke) {
    // Files are replaced by renaming, so this harms them no more than a kill does.
    write_error("\nlimn: ended at once by a second Ctrl-C; what was saved before is whole\n");
    _exit(128 + SIGINT);
  }
}

std::string name_of(int signal) {
  const auto known = std::ranges::find(kStopSignals, signal, &StopSignal::number);
  return known != kStopSignals.end() ? known->name : "signal " + std::to_string(signal);
}

bool is_ignored(int signal) {
  struct sigaction current {};
  return sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

}  // namespace

Interrupted::Interrupted(int signal, const std::string& outcome)
    : Cancelled("stopped by " + name_of(signal) + (outcome.empty() ? "" : "; " + outcome)),
      signal_(signal) {}

void catch_interrupts() {
  // Without SA_RESTART, a read that waits for standard input returns and sees the flag.
  struct sigaction action {};
  action.sa_handler = handle;
  for (const StopSignal& signal : kStopSignals) {
    // A run that was started with nohup must outlive its terminal.
    if (signal.number == SIGHUP && is_ignored(SIGHUP)) continue;
    sigaction(signal.number, &action, nullptr);
  }
  // A file-size limit should be a failed write with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  explain_bus_errors();
}

int pending_interrupt() { return arrived; }

int signal_of(const Cancelled& stop) {
  const auto* named = dynamic_cast<const Interrupted*>(&stop);
  return named != nullptr ? named->signal() : pending_interrupt();
}

void throw_if_interrupted() {
  note_activity();
  if (const int signal = arrived) throw Interrupted(signal);
}

}  // namespace limn
