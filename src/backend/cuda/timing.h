#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "backend/cuda/stream.h"

namespace limn::cuda {

/// How many of a library's first choices `autotune` times.
constexpr int kAutotuneCandidates = 8;

/// Makes the stream sit idle for a while, so that the host can queue what is to be timed. Small
/// kernels would otherwise be timed at the pace of their launches.
void hold(Stream& stream, std::chrono::milliseconds pause);

/// Times the work that is queued between the constructor and `stop`.
class Stopwatch {
 public:
  explicit Stopwatch(Stream& stream) : stream_(stream) { began_.record(stream.get()); }

  void stop() { ended_.record(stream_.get()); }
  /// Waits for that work.
  double seconds() const;

 private:
  Stream& stream_;
  Event began_{cudaEventDefault};
  Event ended_{cudaEventDefault};
};

/// Returns the index for which `run` is fastest. `run` is called several times with each index.
size_t fastest_of(Stream& stream, size_t count, const std::function<void(size_t)>& run);

}  // namespace limn::cuda
