#include "limn/core/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "limn/core/error.h"

namespace limn {

size_t size_of(DType type) {
  constexpr std::array<size_t, 4> kSizes{4, 2, 4, 1};
  return kSizes.at(static_cast<size_t>(type));
}

std::string to_string(DType type) {
  constexpr std::array kNames{"fp32", "bf16", "int32", "uint8"};
  return kNames.at(static_cast<size_t>(type));
}

Shape::Shape(std::initializer_list<int64_t> dims) : Shape(std::vector(dims)) {}

Shape::Shape(const std::vector<int64_t>& dims) : rank_(static_cast<int>(dims.size())) {
  if (rank_ > kMaxRank) {
    throw Error(fmt::format("a tensor has at most {} dimensions, not {}", kMaxRank, rank_));
  }
  std::ranges::copy(dims, dims_.begin());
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
  const size_t entry_bytes = shape.with(0, 1).elements() * size_of(type);
  return {as<std::byte>() + first * entry_bytes, type, shape.with(0, count)};
}

Tensor Tensor::reshape(const Shape& new_shape) const {
  if (new_shape.elements() != elements()) {
    throw Error(fmt::format("cannot view {} as {}", to_string(*this), to_string(new_shape)));
  }
  return {data, type, new_shape};
}

std::string to_string(const Tensor& tensor) {
  return to_string(tensor.type) + to_string(tensor.shape);
}

}  // namespace limn
