#include "spin_control.h"

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <utility>

namespace limn::cpu {
namespace {

constexpr std::chrono::milliseconds kInterval{200};
/// These thresholds are shares of the time in which a thread was ready to run but had no core. The
/// data loader alone stays below the first, and the gap between them gives hysteresis.
constexpr double kBusyShare = 0.2;
constexpr double kQuietShare = 0.05;

/// The longest that any thread of the team has waited for a core since the last call, in seconds.
/// It is 0 on a kernel without scheduler statistics.
double longest_wait() {
  double longest = 0;
#pragma omp parallel reduction(max : longest)
  {
    thread_local int64_t waited_before = 0;
    int64_t ran = 0;
    int64_t waited = 0;
    std::ifstream("/proc/thread-self/schedstat") >> ran >> waited;
    longest = 1e-9 * static_cast<double>(waited - std::exchange(waited_before, waited));
  }
  return longest;
}

/// libgomp reads GOMP_SPINCOUNT only when it is loaded, but its manual gives another switch: it
/// spins just 100 times while it has more threads than there are CPUs. A second team that only
/// sleeps makes that so, until the thread that owns it ends.
void hold_idle_team(const std::stop_token& stop, int threads) {
  // The count keeps the compiler from removing the region. A team that is cut short is of no use.
  int started = 0;
#pragma omp parallel num_threads(threads) reduction(+ : started)
  ++started;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [&] { return started < threads; });
}

}  // namespace

void SpinControl::adapt() {
  const auto now = std::chrono::steady_clock::now();
  const int team = omp_get_max_threads();
  if (team == 1 || now - measured_at_ < kInterval) return;
  const std::chrono::duration<double> elapsed = now - std::exchange(measured_at_, now);
  const double share = longest_wait() / elapsed.count();
  if (share < kQuietShare) {
    idle_team_ = {};
  } else if (share > kBusyShare && !idle_team_.joinable()) {
    // libgomp does not count the thread that owns a further team.
    idle_team_ = std::jthread(hold_idle_team, std::max(0, omp_get_num_procs() - team) + 2);
  }
}

}  // namespace limn::cpu
