#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "cluster/transport.h"
#include "limn/core/error.h"

namespace limn {
namespace {

using Clock = std::chrono::steady_clock;

void check(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(
      fmt::format("{} failed ({}); another rank has probably died, or the network has failed", call,
                  text.data()));
}

/// MPI's own waits spin, which would take a core from a rank or a thread that still has work.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows only MPI_Wait.
bool wait_quietly(MPI_Request& request, const std::function<bool()>& gives_up) {
  using std::chrono::microseconds;
  for (const Clock::time_point began = Clock::now(); !gives_up();) {
    int done = 0;
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0) return true;
    const auto waited = std::chrono::duration_cast<microseconds>(Clock::now() - began);
    if (waited > microseconds(200))
      std::this_thread::sleep_for(std::min(waited / 16, microseconds(1000)));
  }
  return false;
}

bool meet(MPI_Comm ranks, const std::function<bool()>& gives_up) {
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Ibarrier(ranks, &request), "MPI_Ibarrier");
  return wait_quietly(request, gives_up);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/// Ranks first wait at a barrier without spinning, and then make a blocking call, because MPI's
/// blocking collectives have the best algorithms.
class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading_), "MPI_Init_thread");
    if (threading_ < MPI_THREAD_SERIALIZED)
      throw Error("this MPI was built without support for threads");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    for (MPI_Comm* copy : {&all_reduces_, &failures_, &heartbeats_})
      check(MPI_Comm_dup(MPI_COMM_WORLD, copy), "MPI_Comm_dup");
    check(MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank), "MPI_Comm_rank");
    check(MPI_Comm_size(MPI_COMM_WORLD, &place_.size), "MPI_Comm_size");

    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
          "MPI_Comm_split_type");
    check(MPI_Comm_rank(machine, &place_.local_rank), "MPI_Comm_rank");
    check(MPI_Comm_size(machine, &place_.local_size), "MPI_Comm_size");
    check(MPI_Allreduce(&place_.rank, &place_.machine, 1, MPI_INT, MPI_MIN, machine),
          "MPI_Allreduce");
    check(MPI_Comm_free(&machine), "MPI_Comm_free");
    outgoing_.resize(place_.size);
    sends_.resize(place_.size, MPI_REQUEST_NULL);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override {
    MPI_Waitall(place_.size, sends_.data(), MPI_STATUSES_IGNORE);
    MPI_Finalize();
  }

  Place place() const override { return place_; }

  void gather(std::span<const std::byte> own, void* all, bool to_all) override {
    const int count = meet_for(own.size());
    if (to_all) {
      check(MPI_Allgather(own.data(), count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD),
            "MPI_Allgather");
    } else {
      check(MPI_Gather(own.data(), count, MPI_BYTE, all, count, MPI_BYTE, 0, MPI_COMM_WORLD),
            "MPI_Gather");
    }
  }

  void broadcast(std::span<std::byte> bytes) override {
    check(MPI_Bcast(bytes.data(), meet_for(bytes.size()), MPI_BYTE, 0, MPI_COMM_WORLD),
          "MPI_Bcast");
  }

  void all_reduce(std::span<float> values, const std::stop_token& stop) override {
    if (!meet(all_reduces_, [&] { return stop.stop_requested(); })) return;
    // MPI takes a buffer as large as the message, and a small one stays in the cache.
    constexpr size_t kPiece = size_t{1} << 20;
    for (size_t first = 0; first < values.size(); first += kPiece) {
      const int count = static_cast<int>(std::min(kPiece, values.size() - first));
      check(MPI_Allreduce(MPI_IN_PLACE, &values[first], count, MPI_FLOAT, MPI_SUM, all_reduces_),
            "MPI_Allreduce");
    }
  }

  bool all_arrive_within(std::chrono::milliseconds limit) override {
    try {
      return meet(failures_, [end = Clock::now() + limit] { return Clock::now() > end; });
    } catch (const Error&) {
      return false;
    }
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

  bool carries_heartbeats() const override { return threading_ == MPI_THREAD_MULTIPLE; }

  // A heartbeat that fails is not an error of its own: its sender's silence is noticed in time.
  bool send_heartbeat(int rank, const Heartbeat& heartbeat) override {
    int sent = 0;
    if (MPI_Test(&sends_[rank], &sent, MPI_STATUS_IGNORE) != MPI_SUCCESS || sent == 0) return false;
    outgoing_[rank] = heartbeat;
    return MPI_Isend(&outgoing_[rank], sizeof(Heartbeat), MPI_BYTE, rank, 0, heartbeats_,
                     &sends_[rank]) == MPI_SUCCESS;
  }

  std::optional<Heartbeat> receive_heartbeat() override {
    // Open MPI's probe looks at the network only after it has found nothing, so it is asked twice.
    int found = 0;
    MPI_Status status{};
    for (int attempt = 0; attempt < 2 && found == 0; ++attempt) {
      if (MPI_Iprobe(MPI_ANY_SOURCE, 0, heartbeats_, &found, &status) != MPI_SUCCESS) break;
    }
    Heartbeat heartbeat;
    if (found == 0 || MPI_Recv(&heartbeat, sizeof heartbeat, MPI_BYTE, status.MPI_SOURCE, 0,
                               heartbeats_, MPI_STATUS_IGNORE) != MPI_SUCCESS)
      return std::nullopt;
    return heartbeat;
  }

 private:
  /// Returns the size as MPI takes it.
  static int meet_for(size_t bytes) {
    if (bytes > INT_MAX) throw Error("a message between ranks is too large; lower ``micro_batch``");
    meet(MPI_COMM_WORLD, [] { return false; });
    return static_cast<int>(bytes);
  }

  Place place_;
  /// An abandoned barrier leaves its communicator unusable, so all-reduces and failures each have
  /// their own.
  MPI_Comm all_reduces_ = MPI_COMM_NULL;
  MPI_Comm failures_ = MPI_COMM_NULL;
  int threading_ = MPI_THREAD_SINGLE;
  MPI_Comm heartbeats_ = MPI_COMM_NULL;
  /// For each rank, the last heartbeat to it and the request that sends it.
  std::vector<Heartbeat> outgoing_;
  std::vector<MPI_Request> sends_;
};

}  // namespace
}  // namespace limn

limn::Transport* limn_mpi_open(const char* abi) {
  return std::string_view(abi) == LIMN_MPI_ABI ? new limn::MpiTransport() : nullptr;
}
