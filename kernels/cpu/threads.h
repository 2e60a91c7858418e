// How the CPU's kernels share out work. Each result is summed by one thread in a fixed order, so
// none depends on how many threads there are.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

#ifdef __SSE__
#include <pmmintrin.h>
#endif

#include "limn/core/tensor.h"

namespace limn::cpu {

/// Below this many elements, waking the other threads costs more than it saves.
constexpr int64_t kParallelWork = 1 << 14;

/// Unlikely words' probabilities and unused words' moments decay into subnormal numbers, which x86
/// handles up to a hundred times more slowly. Within this scope the thread takes them for zero.
class FlushSubnormals {
#ifdef __SSE__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

/// Calls `body(i)` for each i below `count`, on all threads if `work`, a count of elements, is
/// large enough.
template <class Body>
void for_each_index(int64_t count, int64_t work, const Body& body) {
#pragma omp parallel if (work >= kParallelWork)
  {
    [[maybe_unused]] const FlushSubnormals flush;
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < count; ++i) body(i);
  }
}

constexpr int64_t kBlockElements = 1 << 13;

/// Calls `body(first, end)` for each block of a flat array.
template <class Body>
void for_each_block(int64_t elements, const Body& body) {
  for_each_index(ceil_div(elements, kBlockElements), elements, [&](int64_t block) {
    body(block * kBlockElements, std::min(elements, (block + 1) * kBlockElements));
  });
}

/// Calls `body(task, thread)` for each of some long tasks. Threads take them as they come free, so
/// one that shares its core with the loader does not hold the others up.
template <class Body>
void for_each_task(int64_t tasks, const Body& body) {
#pragma omp parallel if (tasks > 1)
  {
    [[maybe_unused]] const FlushSubnormals flush;
#pragma omp for schedule(dynamic) nowait
    for (int64_t task = 0; task < tasks; ++task) body(task, omp_get_thread_num());
  }
}

/// The range of part `index`, when `count` items are split into `parts` as evenly as possible.
struct Share {
  int64_t first;
  int64_t end;

  Share(int64_t count, int64_t parts, int64_t index)
      : first(count * index / parts), end(count * (index + 1) / parts) {}
};

}  // namespace limn::cpu
