#include "limn/nn/loss.h"

#include <algorithm>

namespace limn::nn {
namespace {

/// The op turns the logits into their own gradient, in place.
void cross_entropy(Tape& tape, const Value& logits, const LossTargets& targets, int64_t first,
                   const Tensor& losses) {
  const int64_t rows = logits.shape()[0];
  tape.device().run(ops::SoftmaxCrossEntropy{
      .logits = logits.tensor(),
      .targets = targets.tokens.slice(first, rows),
      .weights = logits.needs_gradient() ? targets.weights.slice(first, rows) : Tensor(),
      .losses = losses.slice(first, rows),
      .classes = targets.classes,
      .smoothing = targets.smoothing});
  tape.add_gradient(logits, logits.tensor());
}

}  // namespace

Temporary linear_cross_entropy(Tape& tape, const Linear& output, const Value& hidden,
                               const LossTargets& targets, int64_t most_logits) {
  Device& device = tape.device();
  const int64_t rows = hidden.shape()[0];
  const int64_t tile = device.info().tile;
  const int64_t chunk_rows = std::max(tile, most_logits / output.outputs() / tile * tile);
  Temporary losses = device.temporary(DType::kFloat32, {rows});
  if (rows <= chunk_rows) {
    cross_entropy(tape, output(tape, hidden), targets, 0, losses);
    return losses;
  }

  // Each chunk runs the output layer's backward at once, on a tape of its own, to free its logits.
  const Temporary grad_hidden =
      hidden.needs_gradient() ? device.activation(hidden.shape()) : Temporary();
  for (int64_t first = 0; first < rows; first += chunk_rows) {
    const int64_t count = std::min(chunk_rows, rows - first);
    Tape chunk_tape(device, tape.random_key());
    const Value chunk(Temporary{hidden.tensor().slice(first, count)});
    if (grad_hidden) {
      chunk_tape.record(chunk, [&](const Temporary& gradient) {
        device.run(ops::Copy{.in = gradient, .out = grad_hidden.slice(first, count)});
      });
    }
    cross_entropy(chunk_tape, output(chunk_tape, chunk), targets, first, losses);
    chunk_tape.backward();
  }
  tape.add_gradient(hidden, grad_hidden);
  return losses;
}

}  // namespace limn::nn
