// The matrix product of last resort, for shapes that cuBLASLt refuses. Those have a dimension of 1,
// so a thread for each output is enough, and tiles would gain nothing.
#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace limn::cuda {
namespace {

/// A factor as [outer, depth], whichever way it is stored.
template <class T>
struct Factor {
  const T* data;
  int64_t outer_stride;
  int64_t depth_stride;

  __device__ float at(int64_t outer, int64_t depth) const {
    return static_cast<float>(data[outer * outer_stride + depth * depth_stride]);
  }
};

template <class T>
Factor<T> factor_of(const Tensor& matrix, bool depth_is_rows) {
  const int64_t stride = matrix.row_stride();
  return {matrix.as<T>(), depth_is_rows ? 1 : stride, depth_is_rows ? stride : 1};
}

template <class In, class Out>
struct GemmBody {
  Factor<In> a;
  Factor<In> b;
  const Out* bias;
  Out* out;
  int64_t columns;
  int64_t stride;
  int64_t depth;
  float scale;
  bool add;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t row = i / columns;
    const int64_t column = i % columns;
    Floats<1> sum{};
    for (int64_t k = 0; k < depth; ++k) sum[0] += a.at(row, k) * b.at(column, k);
    sum[0] *= scale;
    sum += load_or<1>(bias, column, 0);
    store_or_add(out + row * stride + column, sum, add);
  }
};

template <class In, class Out>
void multiply(LaunchContext& context, const ops::Gemm& op) {
  for_each(
      context, Width<1>(), op.out.elements(),
      GemmBody<In, Out>{factor_of<In>(op.a, op.transpose_a), factor_of<In>(op.b, !op.transpose_b),
                        op.bias.as<Out>(), op.out.as<Out>(), op.out.columns(), op.out.row_stride(),
                        op.a.elements() / op.out.rows(), op.scale, op.add});
}

}  // namespace

void run_plain_gemm(LaunchContext& context, const ops::Gemm& op) {
  with_real(op.a, [&](auto* a) {
    using In = ElementOf<decltype(a)>;
    (op.out.type == op.a.type ? multiply<In, In> : multiply<In, float>)(context, op);
  });
}

}  // namespace limn::cuda
