#include "cpu/thin_products.h"
#include "cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/thin_products.cpp"
#include <hwy/foreach_target.h>

#include "cpu/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// Writes one vector of sums to the output, starting at out[row][column].
template <class Lanes>
HWY_INLINE void finish(const ops::Gemm& op, int64_t row, int64_t column, Vec sums, Lanes lanes) {
  float* out = row_of(op.out, row) + column;
  sums *= splat(op.scale);
  if (op.bias) sums += lanes.get(op.bias.as<float>() + column);
  lanes.put(op.add ? sums + lanes.get(out) : sums, out);
}

template <int kRows>
HWY_NOINLINE void multiply_rows(const float* rows, const float* panel, int64_t depth,
                                const float* ahead, float* sums) {
  Block<kRows>(packed_rows(rows), panel, depth, ahead).store_to(sums);
}

/// How many rows of the weights a task takes, and how much of each at a time.
constexpr int64_t kStreamedRows = int64_t{8} * kBlockRows;
constexpr int64_t kStreamedDepth = 2048;

/// Multiplies `count` rows of the weights by a panel of `a`'s rows, into sums[count][its width].
template <int kVectors>
void stream_rows(Rows weights, int64_t count, const float* panel, int64_t depth, int vectors,
                 float* sums) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return stream_rows<kVectors - 1>(weights, count, panel, depth, vectors, sums);
    }
  }
  constexpr int kWidth = kVectors * kLanes;
  std::fill_n(sums, count * kWidth, 0.0F);
  for (int64_t done = 0; done < depth; done += kStreamedDepth) {
    for (int64_t first = 0; first < count; first += kBlockRows) {
      // The last block overlaps the one before it, and ignores the repeated rows.
      const int64_t start = std::min(first, count - kBlockRows);
      Block<kBlockRows, kVectors>(
          {weights.data + start * weights.row_stride + done, weights.row_stride},
          panel + done * kWidth, std::min(kStreamedDepth, depth - done))
          .for_each([&](int row, int column, Vec sum) LIMN_INLINE {
            if (start + row < first) return;
            float* to = sums + (start + row) * kWidth + column;
            store(sum + load(to), to);
          });
    }
  }
}

void pack_panels(const ops::Gemm& op, int64_t width, float* packed) {
  const int64_t depth = op.a.shape[1];
  const int64_t columns = op.out.shape[1];
  const int64_t stride = op.b.row_stride();
  for_each_index(ceil_div(columns, width), op.b.elements(), [&](int64_t panel) {
    const int64_t first = panel * width;
    pack_panel(op.transpose_b ? Columns{row_of(op.b, first), 1, stride, columns - first}
                              : Columns{op.b.as<float>() + first, stride, 1, columns - first},
               depth, width, packed + first * depth);
  });
}

template <int kVectors>
void multiply_rows_in_place(const ops::Gemm& op, float* packed) {
  constexpr int kWidth = kVectors * kLanes;
  const int64_t rows = op.out.shape[0];
  const int64_t columns = op.out.shape[1];
  const int64_t depth = op.a.shape[1];
  pack_panels(op, kWidth, packed);
  const int64_t work = op.a.elements() + op.out.elements();
  for_each_index(ceil_div(rows, kBlockRows), work, [&](int64_t block) {
    // The last block overlaps the one before it, and ignores the repeated rows.
    const int64_t top = std::min(block * kBlockRows, rows - kBlockRows);
    for (int64_t left = 0; left < columns; left += kWidth) {
      float sums[kBlockRows * kWidth];
      Block<kBlockRows, kVectors>({row_of(op.a, top), op.a.row_stride()}, packed + left * depth,
                                  depth)
          .store_to(sums);
      for (int64_t row = block * kBlockRows; row < top + kBlockRows; ++row) {
        for_each_vector(left, std::min(columns, left + kWidth), [&](int64_t column, auto lanes) {
          finish(op, row, column, load(sums + (row - top) * kWidth + column - left), lanes);
        });
      }
    }
  });
}

}  // namespace

void pack_weights(const ops::Gemm& op, float* packed) { pack_panels(op, kPanel, packed); }

void multiply_small_weights(const ops::Gemm& op, float* scratch) {
  if (op.out.shape[1] <= kLanes) return multiply_rows_in_place<1>(op, scratch);
  multiply_rows_in_place<kPanelVectors>(op, scratch);
}

void multiply_packed(const ops::Gemm& op, const float* packed, float* scratch) {
  const int64_t rows = op.out.shape[0];
  const int64_t columns = op.out.shape[1];
  const int64_t depth = op.a.shape[1];
  for_each_index(rows, op.a.elements(), [&](int64_t row) {
    const float* values = row_of(op.a, row);
    for_each_vector(0, depth, [&](int64_t i, auto lanes) {
      store(lanes.get(values + i), scratch + packed_index(row, i, depth));
    });
  });
  for_each_index(ceil_div(columns, kPanel), op.b.elements(), [&](int64_t index) {
    const int64_t left = index * kPanel;
    const float* panel = packed + left * depth;
    for (int64_t top = 0; top < rows; top += kBlockRows) {
      const int64_t count = std::min<int64_t>(kBlockRows, rows - top);
      const auto multiply = count <= 2   ? multiply_rows<2>
                            : count <= 4 ? multiply_rows<4>
                                         : multiply_rows<kBlockRows>;
      float sums[kBlockRows * kPanel];
      multiply(scratch + packed_index(top, 0, depth), panel, depth,
               share_of_next(panel, depth, top / kBlockRows), sums);
      for (int64_t row = 0; row < count; ++row) {
        for_each_vector(left, std::min(columns, left + kPanel), [&](int64_t column, auto lanes) {
          finish(op, top + row, column, load(sums + row * kPanel + column - left), lanes);
        });
      }
    }
  });
}

/// Computes the transposed product, b times a's transpose.
void multiply_streamed(const ops::Gemm& op, float* scratch) {
  const int64_t rows = op.out.shape[0];
  const int64_t columns = op.out.shape[1];
  const int64_t depth = op.a.shape[1];
  const auto width_from = [&](int64_t top) {
    return std::min<int64_t>(kPanel, round_up(rows - top, kLanes));
  };
  for_each_index(ceil_div(rows, kPanel), op.a.elements(), [&](int64_t panel) {
    const int64_t top = panel * kPanel;
    pack_panel({row_of(op.a, top), 1, op.a.row_stride(), rows - top}, depth, width_from(top),
               scratch + top * depth);
  });
  for_each_task(std::max<int64_t>(1, columns / kStreamedRows), [&](int64_t task, int) {
    const int64_t left = task * kStreamedRows;
    const int64_t count = columns - left < 2 * kStreamedRows ? columns - left : kStreamedRows;
    for (int64_t top = 0; top < rows; top += kPanel) {
      const int64_t width = width_from(top);
      float sums[2 * kStreamedRows * kPanel];
      stream_rows<kPanelVectors>({row_of(op.b, left), op.b.row_stride()}, count,
                                 scratch + top * depth, depth, width / kLanes, sums);
      for (int64_t row = top; row < std::min(rows, top + kPanel); ++row) {
        float line[2 * kStreamedRows]{};
        for (int64_t i = 0; i < count; ++i) line[i] = sums[i * width + row - top];
        for_each_vector(0, count, [&](int64_t i, auto lanes) {
          finish(op, row, left + i, load(line + i), lanes);
        });
      }
    }
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

int64_t thin_scratch_floats(const ops::Gemm& op) {
  return (op.a.shape[0] + kRun) * round_up(op.a.shape[1], kRun);
}

int64_t packed_weight_floats(const ops::Gemm& op) {
  return round_up(op.out.shape[1], instruction_set().panel) * op.a.shape[1];
}

HWY_EXPORT(pack_weights);
void pack_weights(const ops::Gemm& op, float* packed) {
  HWY_DYNAMIC_DISPATCH(pack_weights)(op, packed);
}

HWY_EXPORT(multiply_packed);
void multiply_packed(const ops::Gemm& op, const float* packed, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_packed)(op, packed, scratch);
}

HWY_EXPORT(multiply_small_weights);
void multiply_small_weights(const ops::Gemm& op, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_small_weights)(op, scratch);
}

HWY_EXPORT(multiply_streamed);
void multiply_streamed(const ops::Gemm& op, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_streamed)(op, scratch);
}

}  // namespace limn::cpu
#endif
