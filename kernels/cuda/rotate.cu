#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace limn::cuda {
namespace {

/// Each thread turns one pack of pairs.
template <class T>
struct RotateBody {
  const T* in;
  const float* angles;
  T* out;
  int64_t half;  ///< Of a head's columns.
  int64_t heads;
  float direction;

  template <int N>
  __device__ void operator()(Width<N>, int64_t pair) const {
    const int64_t head = pair / half;
    const int64_t first = head * half + pair;
    const float* own_angles = angles + head / heads * 2 * half + pair % half;
    const Floats<N> cosines = load<N>(own_angles);
    const Floats<N> sines = load<N>(own_angles + half);
    Floats<N> x = load<N>(in + first);
    Floats<N> y = load<N>(in + first + half);
    for (int lane = 0; lane < N; ++lane) {
      const float sine = direction * sines[lane];
      const float turned = x[lane] * cosines[lane] - y[lane] * sine;
      y[lane] = y[lane] * cosines[lane] + x[lane] * sine;
      x[lane] = turned;
    }
    store(out + first, x);
    store(out + first + half, y);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::Rotate& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const int64_t size = op.angles.columns();
    const RotateBody<T> body{op.in.as<T>(), op.angles.as<float>(),  out,
                             size / 2,      op.in.columns() / size, op.inverse ? -1.0F : 1.0F};
    for_each_pack(context, op.in.elements() / 2, body.half, body, body.in, body.angles, out);
  });
}

}  // namespace limn::cuda
