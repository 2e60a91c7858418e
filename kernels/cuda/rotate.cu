#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace limn::cuda {
namespace {

/// Each thread turns one pack of pairs.
template <class T>
struct RotateBody {
  T* values;
  const float* angles;
  int64_t half;  ///< Of a head's columns.
  int64_t heads;
  int64_t stride;
  float direction;

  template <int N>
  __device__ void operator()(Width<N>, int64_t pair) const {
    const int64_t row = pair / half / heads;
    T* first = values + row * stride + pair / half % heads * 2 * half + pair % half;
    const float* own_angles = angles + row * 2 * half + pair % half;
    const Floats<N> cosines = load<N>(own_angles);
    const Floats<N> sines = load<N>(own_angles + half);
    Floats<N> x = load<N>(first);
    Floats<N> y = load<N>(first + half);
    for (int lane = 0; lane < N; ++lane) {
      const float sine = direction * sines[lane];
      const float turned = x[lane] * cosines[lane] - y[lane] * sine;
      y[lane] = y[lane] * cosines[lane] + x[lane] * sine;
      x[lane] = turned;
    }
    store(first, x);
    store(first + half, y);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::Rotate& op) {
  with_real(op.values, [&](auto* values) {
    const int64_t size = op.angles.columns();
    const RotateBody<ElementOf<decltype(values)>> body{values,
                                                       op.angles.as<float>(),
                                                       size / 2,
                                                       op.values.columns() / size,
                                                       op.values.row_stride(),
                                                       op.inverse ? -1.0F : 1.0F};
    for_each_pack(context, op.values.elements() / 2, std::gcd(body.half, body.stride), body, values,
                  body.angles);
  });
}

}  // namespace limn::cuda
