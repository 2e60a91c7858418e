// Each gradient is summed by one thread, in the order of its labels, so no atomics are needed.
#include "math/ctc.h"

#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace limn::cuda {
namespace {

/// A block takes one line in one direction.
__global__ void fill_lattices(math::CtcBatch batch, float* losses) {
  const math::CtcLine line = batch.line(blockIdx.x);
  const bool backward = blockIdx.y == 1;
  for (int step = 0; step < line.frames; ++step) {
    for (int state = threadIdx.x; state < line.states; state += blockDim.x)
      line.advance(backward, step, state);
    __syncthreads();
  }
  if (!backward && threadIdx.x == 0) losses[blockIdx.x] = line.loss();
}

template <class T>
struct CtcGradientBody {
  math::CtcBatch batch;
  const int32_t* owners;
  const float* losses;
  const float* weights;
  T* gradient;
  int64_t classes;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t frame = i / batch.columns;
    const int64_t c = i % batch.columns;
    const int64_t owner = owners[frame];
    float value = 0;
    if (owner != ops::kNone && c < classes) {
      const math::CtcLine line = batch.line(owner);
      const auto within = static_cast<int>(frame - batch.spans[2 * owner]);
      float share = 0;
      for (int state = c == 0 ? 0 : 1; state < line.states; state += 2) {
        if (line.class_of(state) == c) share += line.posterior(within, state, losses[owner]);
      }
      value = weights[owner] * (expf(batch.log_probs[i]) - share);
    }
    gradient[i] = T(value);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::Ctc& op) {
  const math::CtcBatch batch = math::ctc_batch(op);
  const int64_t threads = std::min<int64_t>(kBlockSize, round_up(op.lattice.columns(), kWarpSize));
  launch(context, fill_lattices, dim3(op.strip.lines(), op.weights ? 2 : 1), threads, batch,
         op.losses.as<float>());
  if (!op.weights) return;
  with_real(op.grad_logits, [&](auto* gradient) {
    const CtcGradientBody<ElementOf<decltype(gradient)>> body{batch,
                                                              op.strip.owners.as<int32_t>(),
                                                              op.losses.as<float>(),
                                                              op.weights.as<float>(),
                                                              gradient,
                                                              op.classes};
    for_each(context, Width<1>(), op.grad_logits.elements(), body);
  });
}

}  // namespace limn::cuda
