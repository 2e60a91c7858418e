// nvcc reads this header, so it stays C++17.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace limn {

enum class DType : uint8_t { kFloat32, kBFloat16, kInt32, kUInt8, kFloat16 };

size_t size_of(DType type);
std::string to_string(DType type);

class Shape {
 public:
  static constexpr int kMaxRank = 4;

  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) { assign(dims.begin(), dims.size()); }
  explicit Shape(const std::vector<int64_t>& dims) { assign(dims.data(), dims.size()); }

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return dims_[axis]; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }
  /// The product of the dimensions; 0 for the default shape, which has none.
  int64_t elements() const;
  /// This shape with one dimension replaced.
  Shape with(int axis, int64_t size) const;

  bool operator==(const Shape& other) const { return rank_ == other.rank_ && dims_ == other.dims_; }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  void assign(const int64_t* dims, size_t rank);

  std::array<int64_t, kMaxRank> dims_{};
  int rank_ = 0;
};

std::string to_string(const Shape& shape);

/// A view of row-major elements in some device's memory. It owns nothing.
/// A default Tensor is "absent", which is how ops leave out an optional argument.
struct Tensor {
  void* data = nullptr;
  DType type = DType::kFloat32;
  Shape shape;
  /// In a view of some columns of a wider matrix, the elements from one row to the next. It is 0
  /// when the rows are contiguous, which an op requires unless it says "strided".
  int64_t stride = 0;

  explicit operator bool() const { return data != nullptr; }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  int64_t elements() const { return shape.elements(); }
  size_t bytes() const { return elements() * size_of(type); }
  /// Any tensor is also a matrix whose columns are its last dimension.
  int64_t columns() const { return shape[shape.rank() - 1]; }
  int64_t rows() const { return elements() / columns(); }
  int64_t row_stride() const { return stride != 0 ? stride : columns(); }
  /// From the first element to the end of the last, with any gaps between the rows.
  size_t span_bytes() const { return ((rows() - 1) * row_stride() + columns()) * size_of(type); }

  /// `count` entries along the first dimension, starting at `first`.
  Tensor slice(int64_t first, int64_t count) const;
  /// A strided view of `count` columns, starting at `first`.
  Tensor slice_columns(int64_t first, int64_t count) const;
  /// A strided view must keep its columns.
  Tensor reshape(const Shape& new_shape) const;
};

/// For messages: "fp32[16, 512]".
std::string to_string(const Tensor& tensor);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace limn
