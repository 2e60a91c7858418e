#pragma once

#include <cstdint>

#include "limn/core/tensor.h"
#include "math/portable.h"

namespace limn::math {

/// The cells of an axis of `theirs` that overlap cell `index` of an axis of `ours`. Overlapping is
/// mutual, so this finds an output's inputs and an input's outputs alike.
struct Overlap {
  int first;
  int end;

  LIMN_PORTABLE Overlap(int index, int ours, int theirs)
      : first(index * theirs / ours), end(((index + 1) * theirs + ours - 1) / ours) {}
  LIMN_PORTABLE int size() const { return end - first; }
};

/// Average pooling in either direction, as a weighted sum over the cells of one image.
struct Averaging {
  int from_height;
  int from_width;
  int to_height;
  int to_width;
  bool backward;

  /// Calls `add(cell, weight)` for each source of cell (y, x).
  template <class Add>
  LIMN_PORTABLE void for_each_source(int y, int x, const Add& add) const {
    const Overlap rows(y, to_height, from_height);
    const Overlap columns(x, to_width, from_width);
    for (int i = rows.first; i < rows.end; ++i) {
      for (int j = columns.first; j < columns.end; ++j) {
        const int area = backward ? Overlap(i, from_height, to_height).size() *
                                        Overlap(j, from_width, to_width).size()
                                  : rows.size() * columns.size();
        add(int64_t{i} * from_width + j, 1.0F / static_cast<float>(area));
      }
    }
  }
};

inline Averaging averaging(const Tensor& from, const Tensor& to, bool backward) {
  return {static_cast<int>(from.shape[1]), static_cast<int>(from.shape[2]),
          static_cast<int>(to.shape[1]), static_cast<int>(to.shape[2]), backward};
}

}  // namespace limn::math
