#include "limn/core/interrupt.h"

#include <atomic>
#include <csignal>
#include <string>

namespace limn {
namespace {

std::atomic<int> arrived{0};

void remember(int signal) { arrived = signal; }

std::string name_of(int signal) {
  if (signal == SIGUSR1) return "SIGUSR1";
  return signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace

Interrupted::Interrupted(int signal, const std::string& outcome)
    : Error("stopped by " + name_of(signal) + (outcome.empty() ? "" : "; " + outcome)),
      signal_(signal) {}

void catch_interrupts() {
  // No SA_RESTART: a read that waits for standard input must return and see the flag.
  struct sigaction action {};
  action.sa_handler = remember;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // mpirun passes this one on, and then waits. After the other two it soon kills.
  sigaction(SIGUSR1, &action, nullptr);
  // A file-size limit should be a failed write with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

int pending_interrupt() { return arrived; }

void throw_if_interrupted() {
  if (const int signal = arrived) throw Interrupted(signal);
}

}  // namespace limn
