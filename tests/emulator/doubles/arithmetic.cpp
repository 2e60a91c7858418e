#include "emulator/doubles/arithmetic.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <bit>

namespace limn::emulator {
namespace {

// A tile of the product stays in registers. Whole trainings pass through here in every test run.
using Quad = float __attribute__((vector_size(16)));
using TileRow = std::array<Quad, 2>;
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 8;

std::vector<TileRow> pack_columns(const MatrixView& b, int64_t first, int64_t count) {
  std::vector<TileRow> panel(b.rows);
  for (int64_t k = 0; k < b.rows; ++k) {
    for (int64_t j = 0; j < count; ++j) panel[k][j / 4][j % 4] = b.at(k, first + j);
  }
  return panel;
}

/// Rows past the end of `a` repeat its last.
std::array<TileRow, kTileRows> multiply_tile(const MatrixView& a, int64_t first_row,
                                             const std::vector<TileRow>& panel) {
  std::array<TileRow, kTileRows> sums{};
  for (int64_t k = 0; k < a.columns; ++k) {
    for (int64_t i = 0; i < kTileRows; ++i) {
      const float factor = a.at(std::min(first_row + i, a.rows - 1), k);
      sums[i][0] += factor * panel[k][0];
      sums[i][1] += factor * panel[k][1];
    }
  }
  return sums;
}

}  // namespace

std::vector<float> read_floats(const Tensor& from) {
  const int64_t count = from.elements();
  if (from.type == DType::kFloat32) return {from.as<float>(), from.as<float>() + count};
  if (from.type == DType::kFloat16) return {from.as<__half>(), from.as<__half>() + count};
  return {from.as<__nv_bfloat16>(), from.as<__nv_bfloat16>() + count};
}

void write_floats(std::span<const float> values, const Tensor& to) {
  if (to.type == DType::kFloat32) {
    std::ranges::copy(values, to.as<float>());
  } else if (to.type == DType::kFloat16) {
    std::ranges::transform(values, to.as<__half>(), __float2half);
  } else {
    std::ranges::transform(values, to.as<__nv_bfloat16>(), __float2bfloat16);
  }
}

void round_to_tf32(std::span<float> values) {
  for (float& value : values)
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1FFFU);
}

void add_product(const MatrixView& a, const MatrixView& b, float* out) {
  for (int64_t column = 0; column < b.columns; column += kTileColumns) {
    const int64_t width = std::min(kTileColumns, b.columns - column);
    const std::vector<TileRow> panel = pack_columns(b, column, width);
    for (int64_t row = 0; row < a.rows; row += kTileRows) {
      const auto sums = multiply_tile(a, row, panel);
      for (int64_t i = 0; i < std::min(kTileRows, a.rows - row); ++i) {
        float* line = out + (row + i) * b.columns + column;
        for (int64_t j = 0; j < width; ++j) line[j] += sums[i][j / 4][j % 4];
      }
    }
  }
}

}  // namespace limn::emulator
