// The inner loop of every product and convolution of ours: a few rows times one panel of columns,
// with the sums in registers.
#if defined(LIMN_CPU_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_MULTIPLY_INL_H
#undef LIMN_CPU_MULTIPLY_INL_H
#else
#define LIMN_CPU_MULTIPLY_INL_H
#endif

#include "cpu/simd-inl.h"

// Offsets inside a block of registers are small.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

/// AVX-512 and 64-bit NEON have 32 registers, and the others 16.
constexpr int kPanelVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kPanel = kPanelVectors * kLanes;

/// A product's left operand, which is read one number at a time. Element (row, i) lies at
/// row * row_stride + i / kRun * run_stride + i % kRun * step.
struct Rows {
  const float* data;
  int64_t row_stride;
  int64_t step = 1;
  int64_t run_stride = kRun * step;
};

/// The layout in which a block of rows is one stream: [runs][kBlockRows][kRun].
constexpr int kPackedRun = kBlockRows * kRun;
HWY_INLINE Rows packed_rows(const float* block) { return {block, kRun, 1, kPackedRun}; }
/// Where element (row, i) goes among blocks of that layout.
HWY_INLINE int64_t packed_index(int64_t row, int64_t i, int64_t depth) {
  return (row / kBlockRows * ceil_div(depth, kRun) + i / kRun) * kPackedRun +
         row % kBlockRows * kRun + i % kRun;
}

/// Weights come from main memory. While the blocks of rows go through one panel, the first eight
/// each prefetch an eighth of the next panel.
constexpr int kFetchShares = 8;
HWY_INLINE const float* share_of_next(const float* panel, int64_t depth, int64_t block) {
  return panel + depth * kPanel + block % kFetchShares * (depth * kPanel / kFetchShares);
}

template <int kRows, int kVectors = kPanelVectors>
struct Block {
  static constexpr int kColumns = kVectors * kLanes;
  Vec sums[kRows][kVectors];

  /// `panel` is [depth][kColumns]. If `ahead` is given, the memory there is prefetched.
  HWY_INLINE Block(Rows rows, const float* panel, int64_t depth, const float* ahead = nullptr) {
    for_each([](int, int, Vec& sum) LIMN_INLINE { sum = splat(0); });
    for (; depth >= kRun; depth -= kRun, rows.data += rows.run_stride, panel += kRun * kColumns) {
      if (ahead != nullptr) {
        LIMN_UNROLL
        for (int i = 0; i < kColumns; i += kFetchShares, ahead += kRun) {
          __builtin_prefetch(ahead, 0, 2);
        }
      }
      LIMN_UNROLL
      for (int i = 0; i < kRun; ++i) add(rows, panel, i);
    }
    LIMN_KEEP_LOOP
    for (int64_t i = 0; i < depth; ++i) add(rows, panel, i);
  }

  /// Calls `visit(row, column, sums)` for each vector.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    LIMN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      LIMN_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(row, v * kLanes, sums[row][v]);
    }
  }

  /// Stores the sums as [kRows][kColumns].
  HWY_INLINE void store_to(float* out) {
    for_each([&](int row, int column, Vec sum)
                 LIMN_INLINE { store(sum, out + row * kColumns + column); });
  }

 private:
  HWY_INLINE void add(const Rows& rows, const float* panel, int64_t i) {
    Vec right[kVectors];
    // The analyzer takes a test of the prefetched pointer as proof that the panel can be null.
    // NOLINTBEGIN(clang-analyzer-core.NullPointerArithm)
    const float* line = panel + i * kColumns;
    LIMN_UNROLL
    for (int v = 0; v < kVectors; ++v) right[v] = load(line + v * kLanes);
    // NOLINTEND(clang-analyzer-core.NullPointerArithm)
    for_each([&](int row, int column, Vec& sum) LIMN_INLINE {
      const Vec left = splat(rows.data[row * rows.row_stride + i * rows.step]);
      sum = hn::MulAdd(left, right[column / kLanes], sum);
    });
  }
};

/// Some columns of a matrix: element (i, column) lies at i * step + column * column_stride.
struct Columns {
  const float* data;
  int64_t step;
  int64_t column_stride;
  int64_t count;
};

/// Packs the columns as [depth][width], with zeros past the last column.
inline void pack_panel(const Columns& from, int64_t depth, int64_t width, float* panel) {
  if (from.count < width) std::fill_n(panel, depth * width, 0.0F);
  const int64_t count = std::min(from.count, width);
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < depth; ++i) {
      for_each_vector(0, count, [&](int64_t column, auto lanes) {
        store(lanes.get(from.data + i * from.step + column), panel + i * width + column);
      });
    }
    return;
  }
  for (int64_t first = 0; first < depth; first += 4 * kRun) {
    const int64_t end = std::min(depth, first + 4 * kRun);
    for (int64_t column = 0; column < count; ++column) {
      const float* values = from.data + column * from.column_stride;
      for (int64_t i = first; i < end; ++i) panel[i * width + column] = values[i * from.step];
    }
  }
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

#endif
