#include "limn/cluster/cluster.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>
#include <thread>

#include "host_sums.h"
#include "limn/core/container.h"
#include "limn/core/interrupt.h"
#include "transport.h"

namespace limn {

Cluster::Cluster() = default;
Cluster::~Cluster() = default;

Cluster::Cluster(std::unique_ptr<Transport> transport)
    : transport_(std::move(transport)), place_(transport_ ? transport_->place() : Place()) {}

Cluster Cluster::join() { return Cluster(open_transport()); }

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
  } catch (const Interrupted& stop) {
    signal = stop.signal();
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

std::unique_ptr<Collective> Cluster::connect(Backend& backend) const {
  if (!transport_) return nullptr;
  // The other thread may be inside MPI, so ending the job is left to the launcher.
  const auto give_up = [who = name()](const std::string& cause) {
    std::fprintf(stderr, "limn: %s: %s\n", who.c_str(), cause.c_str());
    // A rank whose own failure has caused this one gets the time to say so.
    std::this_thread::sleep_for(std::chrono::seconds(5));
    std::_Exit(1);
  };
  std::unique_ptr<Collective> sums =
      backend.connect({place_.rank, size(), std::bind_front(&Cluster::spread, this), give_up});
  if (!sums) sums = std::make_unique<HostSums>(*transport_);

  // This makes the connections and takes their memory, before the run's is planned.
  const Buffer one(backend, DType::kFloat32, {1});
  backend.run(ops::Fill{.out = one.tensor(), .value = 1});
  sums->start_sum(one.tensor());
  sums->finish_sums();
  if (const float counted = backend.download<float>(one.tensor())[0];
      counted != static_cast<float>(size())) {
    throw Error(
        fmt::format("adding 1 for each of {} ranks gave {}; the network or a library is faulty",
                    size(), counted));
  }
  return sums;
}

bool Cluster::all_arrive_within(std::chrono::milliseconds limit) const {
  return !transport_ || transport_->all_arrive_within(limit);
}

void Cluster::abort(int status) const {
  if (transport_) transport_->abort(status);
  std::_Exit(status);
}

std::string Cluster::name() const {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("rank {} on {}", place_.rank, host.data());
}

void Cluster::exchange(std::span<const std::byte> own, void* all, bool to_all) const {
  if (own.empty()) return;
  if (transport_) return transport_->gather(own, all, to_all);
  std::memcpy(all, own.data(), own.size());
}

void Cluster::spread(std::span<std::byte> bytes) const {
  if (transport_) transport_->broadcast(bytes);
}

}  // namespace limn
