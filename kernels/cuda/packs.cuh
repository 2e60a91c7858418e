// Memory is moved in packs of 16 bytes wherever sizes and addresses allow, else one element at a
// time. A kernel is written once, for any width.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "limn/core/tensor.h"

namespace limn::cuda {

using BFloat16 = __nv_bfloat16;
using Float16 = __half;

/// The number of elements in a pack.
template <int N>
using Width = std::integral_constant<int, N>;

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T lanes[N];
};

/// A pack in registers.
template <int N>
struct Floats {
  float lanes[N];

  __device__ float& operator[](int lane) { return lanes[lane]; }
  __device__ float operator[](int lane) const { return lanes[lane]; }
  __device__ void operator+=(const Floats& other) {
    for (int lane = 0; lane < N; ++lane) lanes[lane] += other[lane];
  }
};

template <int N, class T>
__device__ Floats<N> load(const T* first) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(first);
  Floats<N> values;
  for (int lane = 0; lane < N; ++lane) values[lane] = static_cast<float>(pack.lanes[lane]);
  return values;
}

/// Loads from an optional tensor, or returns `absent` in every lane if it is null.
template <int N, class T>
__device__ Floats<N> load_or(const T* data, int64_t first, float absent) {
  if (data != nullptr) return load<N>(data + first);
  Floats<N> values;
  for (int lane = 0; lane < N; ++lane) values[lane] = absent;
  return values;
}

template <int N, class T>
__device__ void store(T* first, const Floats<N>& values) {
  Pack<T, N> pack;
  for (int lane = 0; lane < N; ++lane) pack.lanes[lane] = T(values[lane]);
  *reinterpret_cast<Pack<T, N>*>(first) = pack;
}

template <int N, class T>
__device__ void store_or_add(T* first, Floats<N> values, bool add) {
  if (add) values += load<N>(first);
  store(first, values);
}

/// Shares `count` elements among `threads` threads, as calls `body(width, first_element)`: whole
/// packs first, then what is left singly.
template <int N, class Body>
__device__ void stride_over(int64_t count, int64_t thread, int64_t threads, const Body& body) {
  const int64_t packed = count / N * N;
  for (int64_t i = thread * N; i < packed; i += threads * N) body(Width<N>(), i);
  if constexpr (N > 1) {
    if (packed + thread < count) body(Width<1>(), packed + thread);
  }
}

/// The row length of flat data, which has no rows that a pack must stay inside.
constexpr int64_t kFlat = 0;

/// The row length for a strided tensor, whose packs must fit both its rows and their distance.
inline int64_t row_divisor(const Tensor& tensor) {
  return std::gcd(tensor.columns(), tensor.stride);
}

/// Calls `action(width)` with the widest pack that suits the rows and every pointer; a null pointer
/// suits any. The widest type gets 16 bytes, so that neighbouring threads leave no gaps.
template <class Action, class... T>
void with_width(int64_t row_length, const Action& action, const T*... pointers) {
  constexpr int kWide = 16 / std::max({sizeof(T)...});
  const bool aligned = ((reinterpret_cast<uintptr_t>(pointers) % (kWide * sizeof(T)) == 0) && ...);
  if (aligned && row_length % kWide == 0) {
    action(Width<kWide>());
  } else {
    action(Width<1>());
  }
}

/// Calls `action` with the data of a real tensor, as a pointer of its type. An int32 passes for a
/// float, whose bits a plain copy keeps.
template <class Action>
void with_real(const Tensor& tensor, const Action& action) {
  if (tensor.type == DType::kBFloat16) {
    action(tensor.as<BFloat16>());
  } else if (tensor.type == DType::kFloat16) {
    action(tensor.as<Float16>());
  } else {
    action(tensor.as<float>());
  }
}

/// Calls `action(in, out)` for tensors of one type, or of which one is fp32.
template <class Action>
void with_reals(const Tensor& in, const Tensor& out, const Action& action) {
  if (in.type == out.type) {
    with_real(in, [&](auto* data) { action(data, static_cast<decltype(data)>(out.data)); });
  } else if (in.type == DType::kFloat32) {
    with_real(out, [&](auto* data) { action(in.as<float>(), data); });
  } else {
    with_real(in, [&](auto* data) { action(data, out.as<float>()); });
  }
}

template <class Pointer>
using ElementOf = std::remove_pointer_t<Pointer>;

}  // namespace limn::cuda
