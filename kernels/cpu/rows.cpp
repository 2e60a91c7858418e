#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace limn::cpu {

void run(const ops::Transpose& op) {
  const int64_t rows = op.in.shape[1];
  const int64_t columns = op.in.shape[2];
  for_each_index(op.out.rows(), op.out.elements(), [&](int64_t line) {
    const float* in = row_of(op.in, line / columns * rows) + line % columns;
    float* out = row_of(op.out, line);
    for (int64_t row = 0; row < rows; ++row) out[row] = in[row * columns];
  });
}

void run(const ops::GatherRows& op) {
  const int64_t columns = op.out.columns();
  for_each_index(op.out.rows(), op.out.elements(), [&](int64_t row) {
    const int32_t index = op.indices.as<int32_t>()[row];
    if (index == ops::kNone) {
      std::fill_n(row_of(op.out, row), columns, 0.0F);
    } else {
      std::copy_n(row_of(op.table, index), columns, row_of(op.out, row));
    }
  });
}

void run(const ops::SegmentSumRows& op) {
  if (!op.add) run(ops::Fill{.out = op.out});
  const int64_t columns = op.in.columns();
  for (int64_t row = 0; row < op.in.shape[0]; ++row) {
    const int32_t index = op.indices.as<int32_t>()[row];
    if (index == ops::kNone) continue;
    const float* values = row_of(op.in, row);
    float* sums = row_of(op.out, index);
    for (int64_t c = 0; c < columns; ++c) sums[c] += values[c];
  }
}

}  // namespace limn::cpu
