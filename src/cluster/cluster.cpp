#include "limn/cluster/cluster.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <thread>

#include "deadline.h"
#include "host_all_reduce.h"
#include "launch.h"
#include "limn/core/container.h"
#include "limn/core/memory.h"
#include "limn/process/interrupt.h"
#include "transport.h"
#include "watchdog.h"

namespace limn {
namespace {

std::string name_of(long rank) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("rank {} on {}", rank, host.data());
}

/// Before MPI has started, no rank knows which one is missing, so each rank that waits reports
/// itself.
std::string describe_wait(long rank, Seconds timeout, std::string_view purpose) {
  return fmt::format(
      "{} has waited {:g} seconds for the others to {}; a rank that does not say this is stopped "
      "or "
      "hangs",
      name_of(rank), timeout.count(), purpose);
}

}  // namespace

Cluster::Cluster() = default;

Cluster::Cluster(std::unique_ptr<Transport> transport, Seconds timeout)
    : transport_(std::move(transport)), place_(transport_->place()) {
  // mpirun passes variables to other machines only if asked, so the leader's timeout holds for all.
  const Seconds agreed = gather(timeout)[0];
  watchdog_ = std::make_unique<Watchdog>(*transport_, gather_lists(name()), agreed);
}

Cluster::~Cluster() {
  if (!transport_) return;
  const Seconds timeout = watchdog_->timeout();
  watchdog_.reset();
  const Deadline deadline(timeout, describe_wait(place_.rank, timeout, "exit") +
                                       ". The run was over, and what it saved is whole");
  transport_.reset();
}

Cluster Cluster::join() {
  const Launch launch = find_launch();
  if (launch.processes <= 1) return {};
  const Seconds timeout = rank_timeout();
  const Deadline deadline(timeout, describe_wait(launch.rank, timeout, "start") +
                                       ". Nothing was changed: run the same command again, or set "
                                       "LIMN_MPI=0 if this process should run alone");
  return {open_transport(launch.processes), timeout};
}

const Cluster& Cluster::alone() {
  static const Cluster one;
  return one;
}

Share Cluster::share_of(int64_t count) const {
  const int64_t first = ceil_div(count * place_.rank, size());
  return {first, ceil_div(count * (place_.rank + 1), size()) - first};
}

void Cluster::require_same(const std::string& what, const std::string& value) const {
  const std::vector<std::string> all = gather_lists(value);
  const auto odd =
      std::ranges::find_if(all, [&](const std::string& each) { return each != all[0]; });
  if (odd == all.end()) return;
  throw Error(
      fmt::format("the ranks differ in {}: rank 0 has '{}' and rank {} has '{}'. They need the "
                  "same flags, files and kind of device. "
                  "To make them separate runs, set LIMN_MPI=0",
                  what, all[0], odd - all.begin(), *odd));
}

void Cluster::together(const std::function<void()>& work) const {
  if (!transport_) return work();
  int signal = 0;
  try {
    work();
  } catch (const Cancelled& stop) {
    signal = signal_of(stop);
  }
  if (const int any = std::ranges::max(gather(signal))) throw Interrupted(any);
}

int Cluster::own_cores() const {
  struct Seat {
    int machine;
    cpu_set_t cores;
  };
  Seat own{place_.machine};
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  const auto sharers = std::ranges::count_if(gather(own), [&](Seat other) {
    CPU_AND(&other.cores, &other.cores, &own.cores);
    return other.machine == own.machine && CPU_COUNT(&other.cores) > 0;
  });
  const int of_mask = CPU_COUNT(&own.cores) / std::max(1, static_cast<int>(sharers));
  return std::max(1, std::min(of_mask, cores_in_quota().value_or(INT_MAX) / place_.local_size));
}

size_t Cluster::own_memory() const {
  // This exchange also lets every rank finish loading before any measures the free memory.
  const std::vector<int> machines = gather(place_.machine);
  const HostMemory memory = read_host_memory();
  const auto groups = gather_lists(memory.groups);
  std::vector<std::vector<MemoryGroup>> here;
  for (int rank = 0; rank < size(); ++rank) {
    if (machines[rank] == place_.machine) here.push_back(groups[rank]);
  }
  return memory.share_of_free(here);
}

std::unique_ptr<Collective> Cluster::connect(Backend& backend) const {
  if (!transport_) return nullptr;
  // The other thread may be inside MPI, so ending the job is left to the launcher.
  const auto give_up = [who = name()](const std::string& cause) {
    print_last_words(fmt::format("{}: {}", who, cause));
    // A rank whose own failure has caused this one gets time to print its error first.
    std::this_thread::sleep_for(kTimeToSpeak);
    std::_Exit(1);
  };
  if (backend.info().is_gpu) watchdog_->expect_unseen_waits();
  std::unique_ptr<Collective> collective =
      backend.connect({place_.rank, size(), std::bind_front(&Cluster::spread, this), give_up});
  if (!collective) collective = std::make_unique<HostAllReduce>(*transport_, *watchdog_);

  // A first all-reduce opens the connections and allocates their memory before the memory plan.
  const Buffer one(backend, DType::kFloat32, {1});
  backend.run(ops::Fill{.out = one.tensor(), .value = 1});
  collective->all_reduce(one.tensor());
  collective->wait_for_all_reduces();
  if (const float counted = backend.download<float>(one.tensor())[0];
      counted != static_cast<float>(size())) {
    throw Error(
        fmt::format("adding 1 for each of {} ranks gave {}; the network or a library is faulty",
                    size(), counted));
  }
  return collective;
}

bool Cluster::all_arrive_within(std::chrono::milliseconds limit) const {
  return !transport_ || transport_->all_arrive_within(limit);
}

void Cluster::abort(int status) const {
  // MPI's abort can hang on a rank that is stopped.
  exit_after(2 * kTimeToSpeak, status);
  if (transport_) transport_->abort(status);
  std::_Exit(status);
}

std::string Cluster::name() const { return name_of(place_.rank); }

void Cluster::exchange(std::span<const std::byte> own, void* all, bool to_all) const {
  if (own.empty()) return;
  const Watchdog::Wait wait(watchdog_.get());
  if (transport_) return transport_->gather(own, all, to_all);
  std::memcpy(all, own.data(), own.size());
}

void Cluster::spread(std::span<std::byte> bytes) const {
  const Watchdog::Wait wait(watchdog_.get());
  if (transport_) transport_->broadcast(bytes);
}

}  // namespace limn
