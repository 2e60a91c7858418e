#include "limn/core/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "limn/core/error.h"

namespace limn {

size_t size_of(DType type) {
  constexpr std::array<size_t, 5> kSizes{4, 2, 4, 1, 2};
  return kSizes.at(static_cast<size_t>(type));
}

std::string to_string(DType type) {
  constexpr std::array kNames{"fp32", "bf16", "int32", "uint8", "fp16"};
  return kNames.at(static_cast<size_t>(type));
}

void Shape::assign(const int64_t* dims, size_t rank) {
  if (rank > kMaxRank) {
    throw Error(fmt::format("a tensor has at most {} dimensions, not {}", kMaxRank, rank));
  }
  rank_ = static_cast<int>(rank);
  std::copy_n(dims, rank, dims_.begin());
}

int64_t Shape::elements() const {
  return rank_ == 0 ? 0 : std::accumulate(begin(), end(), int64_t{1}, std::multiplies());
}

Shape Shape::with(int axis, int64_t size) const {
  Shape changed = *this;
  changed.dims_.at(axis) = size;
  return changed;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor Tensor::slice(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || first + count > shape[0]) {
    throw Error(
        fmt::format("cannot take {} rows from row {} of {}", count, first, to_string(*this)));
  }
  const int64_t entry = shape.with(0, 1).elements();
  const int64_t step = stride != 0 ? entry / columns() * stride : entry;
  return {as<std::byte>() + first * step * size_of(type), type, shape.with(0, count), stride};
}

Tensor Tensor::slice_columns(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || first + count > columns()) {
    throw Error(
        fmt::format("cannot take {} columns from column {} of {}", count, first, to_string(*this)));
  }
  return {as<std::byte>() + first * size_of(type), type, shape.with(shape.rank() - 1, count),
          count == row_stride() ? 0 : row_stride()};
}

Tensor Tensor::reshape(const Shape& new_shape) const {
  const Tensor view{data, type, new_shape, stride};
  if (view.elements() != elements() || (stride != 0 && view.columns() != columns())) {
    throw Error(fmt::format("cannot view {} as {}", to_string(*this), to_string(new_shape)));
  }
  return view;
}

std::string to_string(const Tensor& tensor) {
  return to_string(tensor.type) + to_string(tensor.shape);
}

}  // namespace limn
