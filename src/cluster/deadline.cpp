#include "deadline.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <tuple>
#include <utility>

#include "limn/core/error.h"
#include "limn/process/log.h"

namespace limn {

Seconds rank_timeout() {
  // This is PyTorch's default timeout for NCCL.
  constexpr Seconds kDefault{600};
  const char* text = std::getenv("LIMN_RANK_TIMEOUT");
  if (text == nullptr || *text == '\0') return kDefault;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end == '\0' && seconds == 0) return Seconds(std::numeric_limits<double>::infinity());
  if (*end == '\0' && seconds >= 1) return Seconds(seconds);
  throw UsageError(fmt::format(
      "LIMN_RANK_TIMEOUT is '{}'; give 1 or more seconds, or 0 to wait for ever", text));
}

RunningClock::RunningClock(Seconds timeout) : period_(std::min(Seconds(1), timeout / 20)) {}

Seconds RunningClock::lap() {
  const auto now = std::chrono::steady_clock::now();
  return std::min<Seconds>(now - std::exchange(last_, now), 2 * period_);
}

void print_last_words(const std::string& message) {
  // A terminal may be showing the progress line, which does not end in a newline.
  const std::string line =
      fmt::format("{}limn: {}\n", isatty(STDERR_FILENO) != 0 ? "\n" : "", filter_message(message));
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

void exit_after(Seconds delay, int status) {
  std::thread([delay, status] {
    std::this_thread::sleep_for(delay);
    std::_Exit(status);
  }).detach();
}

Deadline::Deadline(Seconds timeout, std::string message)
    : timer_([timeout, message = std::move(message)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        RunningClock clock(timeout);
        for (Seconds waited{0}; waited < timeout; waited += clock.lap()) {
          if (timer.wait_for(lock, stop, clock.period(), [&] { return stop.stop_requested(); }))
            return;
        }
        exit_after(kTimeToSpeak, 1);
        print_last_words(message);
        // The destructor waits here, so a run that has been declared over cannot go on.
        while (true) pause();
      }) {}

}  // namespace limn
