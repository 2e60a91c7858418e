// Takes a square of pixels to Winograd's points and back, for a vector of channels at a time. All
// loops here are unrolled, and the tests on the matrices' entries leave no trace in the code.
#if defined(LIMN_CPU_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_WINOGRAD_TRANSFORMS_INL_H
#undef LIMN_CPU_WINOGRAD_TRANSFORMS_INL_H
#else
#define LIMN_CPU_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "cpu/multiply-inl.h"
#include "cpu/winograd/matrices.h"
#include "cpu/winograd/plan.h"

// The linter sees parentheses round each use of a template's reference parameter.
// NOLINTBEGIN(readability-redundant-parentheses)
HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

/// Spends no instruction on a factor of 0, and no multiplication on one of 1.
struct WeightedSum {
  Vec total;
  bool empty = true;

  HWY_INLINE WeightedSum() : total(splat(0)) {}

  HWY_INLINE void add(double factor, Vec term) {
    if (factor == 0) return;
    if (empty) {
      total = factor == 1 ? term : splat(factor) * term;
    } else {
      total = factor == 1 ? total + term : hn::MulAdd(splat(factor), term, total);
    }
    empty = false;
  }
};

/// Multiplies the vector `get` by M, and passes each result to `put`. The rows of p and -p share
/// their even and their odd terms.
template <const auto& kMatrix, class Get, class Put>
HWY_INLINE void apply(const Get& get, const Put& put) {
  Vec in[kMatrix.kColumns];
  LIMN_UNROLL
  for (int j = 0; j < kMatrix.kColumns; ++j) in[j] = get(j);
  const auto terms = [&](int row, int last, int step) LIMN_INLINE {
    WeightedSum sum;
    LIMN_UNROLL
    for (int j = last; j >= 0; j -= step) sum.add(kMatrix.at[row][j], in[j]);
    return sum.total;
  };
  constexpr int kLast = kMatrix.kColumns - 1;
  put(0, terms(0, kLast, 1));
  LIMN_UNROLL
  for (int row = 1; row + 2 < kMatrix.kRows; row += 2) {
    const Vec even = terms(row, kLast - kLast % 2, 2);
    const Vec odd = terms(row, kLast - 1 + kLast % 2, 2);
    put(row, even + odd);
    put(row + 1, even - odd);
  }
  put(kMatrix.kRows - 1, terms(kMatrix.kRows - 1, kLast, 1));
}

/// Multiplies the vector `get` by M's transpose, and passes each result to `put`. Even results take
/// the pairs' sums, and odd ones their differences.
template <const auto& kMatrix, class Get, class Put>
HWY_INLINE void apply_transposed(const Get& get, const Put& put) {
  constexpr int kLast = kMatrix.kRows - 1;
  Vec folded[kMatrix.kRows];
  LIMN_UNROLL
  for (int row = 1; row < kLast; row += 2) {
    const Vec positive = get(row);
    const Vec negative = get(row + 1);
    folded[row] = positive + negative;
    folded[row + 1] = positive - negative;
  }
  LIMN_UNROLL
  for (int j = 0; j < kMatrix.kColumns; ++j) {
    WeightedSum sum;
    LIMN_UNROLL
    for (int row = 1; row < kLast; row += 2) sum.add(kMatrix.at[row][j], folded[row + j % 2]);
    if (j == 0) sum.add(kMatrix.at[0][j], get(0));
    if (j == kMatrix.kColumns - 1) sum.add(kMatrix.at[kLast][j], get(kLast));
    put(j, sum.total);
  }
}

/// Computes M X Mt, where X is `get(y, x)`. Calls `put(point, value)`, counting the points row by
/// row.
template <const auto& kMatrix, class Get, class Put>
HWY_INLINE void to_points(const Get& get, const Put& put) {
  Vec half[kMatrix.kColumns][kMatrix.kRows];
  LIMN_KEEP_LOOP
  for (int y = 0; y < kMatrix.kColumns; ++y) {
    apply<kMatrix>([&](int x) LIMN_INLINE { return get(y, x); },
                   [&](int j, Vec value) LIMN_INLINE { half[y][j] = value; });
  }
  LIMN_KEEP_LOOP
  for (int j = 0; j < kMatrix.kRows; ++j) {
    apply<kMatrix>([&](int y) LIMN_INLINE { return half[y][j]; },
                   [&](int i, Vec value) LIMN_INLINE { put(i * kMatrix.kRows + j, value); });
  }
}

/// Computes Mt X M, where X's points lie `stride` apart. Calls `put(y, x, value)`.
template <const auto& kMatrix, class Put>
HWY_INLINE void from_points(const float* points, int64_t stride, const Put& put) {
  Vec half[kMatrix.kRows][kMatrix.kColumns];
  LIMN_KEEP_LOOP
  for (int i = 0; i < kMatrix.kRows; ++i) {
    apply_transposed<kMatrix>(
        [&](int j) LIMN_INLINE { return load(points + (i * kMatrix.kRows + j) * stride); },
        [&](int x, Vec value) LIMN_INLINE { half[i][x] = value; });
  }
  LIMN_KEEP_LOOP
  for (int x = 0; x < kMatrix.kColumns; ++x) {
    apply_transposed<kMatrix>([&](int i) LIMN_INLINE { return half[i][x]; },
                              [&](int y, Vec value) LIMN_INLINE { put(y, x, value); });
  }
}

/// Where the channels of a transformed square go: in groups of kGroup, `group_stride` apart.
template <int kGroup>
struct PointsOut {
  float* data;
  int64_t group_stride;
  int64_t point_stride;
};

/// Transforms every channel of the square at `corner`. What lies outside the image reads `zeros`.
template <const auto& kMatrix, int kGroup>
HWY_NOINLINE void transform_square(const Tensor& images, winograd::Corner corner,
                                   const float* zeros, PointsOut<kGroup> out) {
  constexpr int kSide = kMatrix.kColumns;
  const int64_t height = images.shape[1];
  const int64_t width = images.shape[2];
  const int64_t channels = images.shape[3];
  const float* pixels[kSide][kSide];
  for (int64_t y = corner.top; y < corner.top + kSide; ++y) {
    for (int64_t x = corner.left; x < corner.left + kSide; ++x) {
      const bool inside = y >= 0 && y < height && x >= 0 && x < width;
      pixels[y - corner.top][x - corner.left] =
          inside ? images.as<float>() + ((corner.image * height + y) * width + x) * channels
                 : zeros;
    }
  }
  // The next square is to the right, and overlaps this one by what a patch has beyond its tile.
  constexpr int kNext = kMatrix.kRows - 2;
  for_each_vector(0, channels, [&](int64_t c, auto lanes) LIMN_INLINE {
    float* points = out.data + c / kGroup * out.group_stride + c % kGroup;
    to_points<kMatrix>(
        [&](int y, int x) LIMN_INLINE {
          if (x >= kSide - kNext) __builtin_prefetch(pixels[y][x] + c + kNext * channels, 0, 2);
          return lanes.get(pixels[y][x] + c);
        },
        [&](int point, Vec value) LIMN_INLINE { store(value, points + point * out.point_stride); });
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(readability-redundant-parentheses)

#endif
