#pragma once

#include <cstdint>
#include <span>

namespace limn {

/// How two models' scores on the same images differ.
struct Difference {
  double mean = 0;
  double low = 0;  ///< With `high`, a 95% interval for the mean.
  double high = 0;
  int64_t better = 0;  ///< The images on which the first model scores higher.
  int64_t worse = 0;

  /// Whether the interval leaves out zero.
  bool is_clear() const { return low > 0 || high < 0; }
};

/// The paired bootstrap (Koehn, 2004) of `first` minus `second`, which must not be empty. The same
/// scores always give the same interval.
Difference paired_bootstrap(std::span<const double> first, std::span<const double> second);

}  // namespace limn
