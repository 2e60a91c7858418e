#include "peak.h"

#include <fmt/format.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>

#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "pages.h"

namespace limn::cpu {
namespace {

/// `work` returns how much it did.
double best_rate(int tries, const std::function<double()>& work) {
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    const auto began = std::chrono::steady_clock::now();
    const double amount = work();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    best = std::max(best, amount / taken.count());
  }
  return best;
}

double spin_every_thread(double (*spin)()) {
  double operations = 0;
#pragma omp parallel reduction(+ : operations)
  operations += spin();
  return operations;
}

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace

Peak measure_peak() {
  const auto cache = static_cast<size_t>(
      std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L}));
  const int64_t floats = std::clamp<size_t>(4 * cache, 128 << 20, 1 << 30) / sizeof(float);
  Scratch memory;
  const Tensor array{memory.take(floats), DType::kFloat32, {floats}};
  run(ops::Fill{.out = array, .value = 1});
  const auto read = [&] {
    float sum = 0;
    run(ops::SumSquares{.in = array, .out = {&sum, DType::kFloat32, {1}}});
    return static_cast<double>(array.bytes());
  };
  return {
      .processor = fmt::format("{}, {} x {}", processor_name(), omp_get_max_threads(),
                               instruction_set().name),
      .operations_per_second = best_rate(200, std::bind_front(spin_every_thread, spin_multipliers)),
      .integer_operations_per_second =
          best_rate(100, std::bind_front(spin_every_thread, spin_integer_multipliers)),
      .bytes_per_second = best_rate(20, read),
      .cache_bytes = cache};
}

}  // namespace limn::cpu
