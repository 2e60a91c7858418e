#include "limn/metrics/bootstrap.h"

#include <algorithm>
#include <vector>

#include "limn/core/random.h"

namespace limn {

Difference paired_bootstrap(std::span<const double> first, std::span<const double> second) {
  const auto count = std::ssize(first);
  Difference difference;
  std::vector<double> shares(count);
  for (int64_t i = 0; i < count; ++i) {
    shares[i] = (first[i] - second[i]) / static_cast<double>(count);
    difference.mean += shares[i];
    difference.better += shares[i] > 0 ? 1 : 0;
    difference.worse += shares[i] < 0 ? 1 : 0;
  }

  constexpr size_t kResamples = 4000;
  constexpr size_t kInEachTail = kResamples / 40;
  Random random(0, "bootstrap");
  std::vector<double> means(kResamples);
  for (double& mean : means) {
    for (int64_t i = 0; i < count; ++i) mean += shares[random.below(count)];
  }
  std::ranges::sort(means);
  difference.low = means[kInEachTail];
  difference.high = means[kResamples - 1 - kInEachTail];
  return difference;
}

}  // namespace limn
