#include <algorithm>
#include <cstring>

#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "cpu/widening_products.h"

namespace limn::cpu {

// Here and in GatherRows, an int32 moves as the bytes of a float.
void run(const ops::CopyColumns& op) {
  for_each_index(op.in.rows(), op.in.rows() * op.count, [&](int64_t row) {
    std::memcpy(row_of(op.out, row) + op.out_first, row_of(op.in, row) + op.in_first,
                op.count * sizeof(float));
  });
}

void run(const ops::Transpose& op) {
  const int64_t rows = op.in.shape[1];
  const int64_t columns = op.in.shape[2];
  for_each_index(op.out.rows(), op.out.elements(), [&](int64_t line) {
    const float* in = row_of(op.in, line / columns * rows) + line % columns;
    float* out = row_of(op.out, line);
    for (int64_t row = 0; row < rows; ++row) out[row] = in[row * columns];
  });
}

void run(const ops::CutPatches& op) {
  const Shape& patches = op.out.shape;
  const int64_t line = op.out.columns() / op.side;
  for_each_index(op.out.rows(), op.out.elements(), [&](int64_t patch) {
    const int64_t band = patch / patches[2];
    const int64_t top = band / patches[1] * op.input.shape[1] + band % patches[1] * op.side;
    for (int64_t y = 0; y < op.side; ++y) {
      const int64_t pixel = (top + y) * op.input.shape[2] + patch % patches[2] * op.side;
      std::copy_n(row_of(op.input, pixel), line, row_of(op.out, patch) + y * line);
    }
  });
}

void run(const ops::GatherRows& op) {
  const int64_t columns = op.copied_columns();
  for_each_index(op.out.rows(), op.out.rows() * columns, [&](int64_t row) {
    const int32_t index = op.indices.as<int32_t>()[row];
    if (index == ops::kNone) {
      std::memset(row_of(op.out, row), 0, columns * sizeof(float));
    } else if (op.table.type == DType::kBFloat16) {
      const uint16_t* entry = op.table.as<uint16_t>() + index * op.table.columns();
      std::transform(entry, entry + columns, row_of(op.out, row), widened);
    } else {
      std::memcpy(row_of(op.out, row), row_of(op.table, index), columns * sizeof(float));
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
