// NCCL between the processes of one machine, through shared memory.
#ifdef LIMN_HAS_NCCL

#include <fcntl.h>
#include <fmt/format.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "emulator/doubles/calls.h"
#include "emulator/doubles/memory.h"
#include "emulator/doubles/streams.h"

namespace {

using namespace limn::emulator;

constexpr int kMostRanks = 8;
constexpr size_t kPiece = 1 << 16;

}  // namespace

/// It starts as zeros.
struct Board {
  std::atomic<int64_t> arrivals;
  std::array<size_t, kMostRanks> counts;
  std::array<std::array<float, kPiece>, kMostRanks> pieces;
};

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct ncclComm {
  Board* board;
  int rank;
  int size;
  int64_t meetings = 0;

  void meet() {
    ++board->arrivals;
    for (++meetings; board->arrivals < meetings * size;)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  std::vector<float> sum(const float* own, size_t count) {
    std::vector<float> sums(count);
    board->counts[rank] = count;
    for (size_t first = 0; first < count; first += kPiece) {
      const size_t part = std::min(kPiece, count - first);
      std::copy_n(own + first, part, board->pieces[rank].begin());
      meet();
      for (int other = 0; other < size; ++other) {
        require(board->counts[other] == count, cudaErrorLaunchFailure,
                "the ranks' all-reduces differ in size or in order");
        for (size_t i = 0; i < part; ++i) sums[first + i] += board->pieces[other][i];
      }
      meet();
    }
    return sums;
  }
};

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclInvalidUsage ? "invalid usage" : "an emulated failure";
}
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return "no details"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return call(__func__, ncclSystemError, [&] {
    *id = {};
    fmt::format_to(static_cast<char*>(id->internal), "/limn-emulated-nccl-{}", getpid());
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  return call(__func__, ncclInvalidUsage, [&] {
    require(rank >= 0 && rank < size && size <= kMostRanks, ncclInvalidArgument, "no such rank");
    const char* name = static_cast<char*>(id.internal);
    const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, sizeof(Board)) == 0, ncclSystemError,
            "the id is not rank 0's");
    void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    *communicator = new ncclComm{static_cast<Board*>(memory), rank, size};
    (*communicator)->meet();
    shm_unlink(name);
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return call(__func__, ncclUnhandledCudaError, [&] {
    const size_t bytes = count * sizeof(float);
    require(type == ncclFloat32 && op == ncclSum, ncclInvalidArgument,
            "only sums of fp32 are emulated");
    require(is_device(from, bytes) && is_device(to, bytes), ncclInvalidArgument,
            "a sum is not in device memory");
    require(!is_capturing(stream), ncclInvalidUsage,
            "a sum was captured, which all ranks would have to do together");
    // The others cannot wait until this rank next looks at its card. So the values are read as
    // early as the stream allows, and written as late, and a missing wait on either side gives a
    // wrong result.
    const auto sums = std::make_shared<std::vector<float>>();
    enqueue(stream, [=] { *sums = communicator->sum(static_cast<const float*>(from), count); });
    run_queued(stream);
    enqueue(stream, [=] { std::memcpy(to, sums->data(), bytes); });
    ++device().counters.all_reduces;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* status) {
  const std::scoped_lock lock(device().mutex);
  *status =
      static_cast<ncclResult_t>(injected_fault(__func__, ncclRemoteError).value_or(ncclSuccess));
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  munmap(communicator->board, sizeof(Board));
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) { return ncclCommDestroy(communicator); }

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#endif
