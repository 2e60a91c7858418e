#include "backend/cuda/nccl_all_reduce.h"

#ifndef LIMN_HAS_NCCL

std::unique_ptr<limn::Collective> limn::cuda::connect_with_nccl(Failures& /*failures*/,
                                                                Stream& /*stream*/,
                                                                const Peers& /*peers*/) {
  throw Error(
      "this limn was built without NCCL's header; build it again with NCCL_ROOT set, or with "
      "scripts/build.sh --with-cuda");
}

#else

#include <dlfcn.h>
#include <fmt/format.h>
#include <nccl.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include "backend/cuda/graph.h"
#include "backend/library_search.h"

namespace limn::cuda {
namespace {

class Nccl {
  static void* open() {
    const char* chosen = std::getenv("LIMN_NCCL_LIBRARY");
    return open_library(chosen != nullptr && *chosen != '\0' ? chosen : "libnccl.so.2");
  }

  void* find(const char* name) const {
    if (void* function = dlsym(library_, name)) return function;
    throw Error(fmt::format("the NCCL that was found has no {}; limn needs 2.13 or later", name));
  }

  void* library_ = open();

 public:
#define LIMN_FIND(name) reinterpret_cast<decltype(&(name))>(find(#name))
  decltype(&ncclGetErrorString) error_string = LIMN_FIND(ncclGetErrorString);
  decltype(&ncclGetLastError) last_error = LIMN_FIND(ncclGetLastError);
  decltype(&ncclGetUniqueId) get_unique_id = LIMN_FIND(ncclGetUniqueId);
  decltype(&ncclCommInitRank) init_rank = LIMN_FIND(ncclCommInitRank);
  decltype(&ncclAllReduce) all_reduce = LIMN_FIND(ncclAllReduce);
  decltype(&ncclCommGetAsyncError) get_async_error = LIMN_FIND(ncclCommGetAsyncError);
  decltype(&ncclCommDestroy) destroy = LIMN_FIND(ncclCommDestroy);
  decltype(&ncclCommAbort) abort = LIMN_FIND(ncclCommAbort);
#undef LIMN_FIND

  void check(ncclResult_t status, std::string_view action) const {
    if (status == ncclSuccess) return;
    fail(action, fmt::format("'{}' ({})", error_string(status), last_error(nullptr)),
         status == ncclInvalidUsage
             ? "two ranks probably have the same GPU; start one rank for each"
             : "a rank, the network or the shared memory has failed; NCCL_DEBUG=WARN tells more");
  }
};

/// All-reduces run on a stream of their own. They stay outside graphs, since NCCL wants all ranks
/// to capture and replay together, and each rank's graphs follow the lengths of its own captions.
class NcclAllReduce final : public Collective {
 public:
  NcclAllReduce(Failures& failures, Stream& stream, const Peers& peers)
      : failures_(failures), stream_(stream) {
    // NCCL would otherwise allocate for each algorithm at its first use, after the memory plan.
    setenv("NCCL_RUNTIME_CONNECT", "0", 0);
    ncclUniqueId id{};
    if (peers.rank == 0) nccl_.check(nccl_.get_unique_id(&id), "ncclGetUniqueId");
    peers.broadcast(std::as_writable_bytes(std::span(&id, 1)));
    nccl_.check(nccl_.init_rank(&communicator_, peers.size, id, peers.rank), "ncclCommInitRank");
    watchdog_ = std::jthread(
        [this, give_up = peers.give_up](const std::stop_token& stop) { watch(stop, give_up); });
  }

  ~NcclAllReduce() override {
    watchdog_ = {};
    // After an exception, ncclCommDestroy would wait for ranks that may never come.
    (std::uncaught_exceptions() > 0 ? nccl_.abort : nccl_.destroy)(communicator_);
  }

  void all_reduce(const Tensor& values) override {
    queue([this, values] {
      make_wait(nccl_stream_.get(), stream_.get());
      nccl_.check(nccl_.all_reduce(values.data, values.data, values.elements(), ncclFloat32,
                                   ncclSum, communicator_, nccl_stream_.get()),
                  "ncclAllReduce");
    });
  }

  void wait_for_all_reduces() override {
    queue([this] { make_wait(stream_.get(), nccl_stream_.get()); });
  }

 private:
  void queue(const std::function<void()>& action) {
    failures_.guard([] { return "summing gradients over the GPUs"; },
                    [&] { Graph::run_outside(stream_, action); });
  }

  void make_wait(cudaStream_t waiter, cudaStream_t other) {
    reached_.record(other);
    check(cudaStreamWaitEvent(waiter, reached_.get(), 0), "cudaStreamWaitEvent");
  }

  /// After a network error NCCL's kernels never end, and only polling reveals the error.
  void watch(const std::stop_token& stop,
             const std::function<void(const std::string&)>& give_up) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    try {
      while (!timer.wait_for(lock, stop, std::chrono::seconds(1),
                             [&] { return stop.stop_requested(); })) {
        ncclResult_t status = ncclSuccess;
        nccl_.check(nccl_.get_async_error(communicator_, &status), "ncclCommGetAsyncError");
        nccl_.check(status, "NCCL");
      }
    } catch (const Error& error) {
      give_up(error.what());
    }
  }

  Failures& failures_;
  Stream& stream_;
  Nccl nccl_;
  StreamHandle nccl_stream_ = make_stream();
  Event reached_;
  ncclComm_t communicator_ = nullptr;
  std::jthread watchdog_;
};

}  // namespace

std::unique_ptr<Collective> connect_with_nccl(Failures& failures, Stream& stream,
                                              const Peers& peers) {
  return std::make_unique<NcclAllReduce>(failures, stream, peers);
}

}  // namespace limn::cuda

#endif
