#include "math/ctc.h"

#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace limn::cpu {

void run(const ops::Ctc& op) {
  const math::CtcBatch batch = math::ctc_batch(op);
  const int directions = op.weights ? 2 : 1;
  for_each_task(op.strip.lines() * directions, [&](int64_t task, int /*thread*/) {
    const math::CtcLine line = batch.line(task / directions);
    const bool backward = task % directions == 1;
    for (int step = 0; step < line.frames; ++step) {
      for (int state = 0; state < line.states; ++state) line.advance(backward, step, state);
    }
    if (!backward) op.losses.as<float>()[task / directions] = line.loss();
  });
  if (!op.weights) return;

  for_each_index(op.strip.frames(), op.lattice.elements(), [&](int64_t frame) {
    float* gradient = row_of(op.grad_logits, frame);
    std::fill_n(gradient, batch.columns, 0.0F);
    const int64_t owner = op.strip.owners.as<int32_t>()[frame];
    if (owner == ops::kNone) return;
    const math::CtcLine line = batch.line(owner);
    const auto within = static_cast<int>(frame - batch.spans[2 * owner]);
    for (int state = 0; state < line.states; ++state)
      gradient[line.class_of(state)] += line.posterior(within, state, op.losses.as<float>()[owner]);
    const float* log_probs = row_of(op.log_probs, frame);
    for (int64_t c = 0; c < op.classes; ++c)
      gradient[c] = op.weights.as<float>()[owner] * (std::exp(log_probs[c]) - gradient[c]);
  });
}

}  // namespace limn::cpu
