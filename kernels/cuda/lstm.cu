// Each thread takes one unit, not a pack of them: a step is too small to be bound by bandwidth, and
// finishes soonest when spread over the whole card.
#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "cuda/lstm_unit.cuh"

namespace limn::cuda {
namespace {

__device__ int64_t first_gate(int64_t i, int64_t units) {
  return i / units * 4 * units + i % units;
}

template <class T>
struct CellBody {
  float* gates;
  const float* bias;
  const float* previous_cell;
  float* cell;
  T* hidden;
  int64_t units;
  int64_t hidden_stride;

  __device__ void operator()(Width<1>, int64_t i) const {
    float* mine = gates + first_gate(i, units);
    const LstmUnit unit = lstm_forward(load_gates(mine, units), load_gates(bias + i % units, units),
                                       previous_cell != nullptr ? previous_cell[i] : 0.0F);
    store_gates(unit.activations, mine, units);
    cell[i] = unit.cell;
    hidden[i / units * hidden_stride + i % units] = T(unit.hidden);
  }
};

template <class T>
struct CellBackwardBody {
  const float* gates;
  const float* previous_cell;
  const float* cell;
  const T* grad_hidden;
  float* grad_cell;
  T* grad_gates;
  int64_t units;
  int64_t hidden_stride;

  __device__ void operator()(Width<1>, int64_t i) const {
    const int64_t first = first_gate(i, units);
    const LstmUnitGradient gradient = lstm_backward(
        load_gates(gates + first, units), previous_cell != nullptr ? previous_cell[i] : 0.0F,
        cell[i], static_cast<float>(grad_hidden[i / units * hidden_stride + i % units]),
        grad_cell[i]);
    store_gates(gradient.gates, grad_gates + first, units);
    grad_cell[i] = gradient.previous_cell;
  }
};

}  // namespace

void run(LaunchContext& context, const ops::LstmCell& op) {
  with_real(op.hidden, [&](auto* hidden) {
    const CellBody<ElementOf<decltype(hidden)>> body{op.gates.as<float>(),
                                                     op.bias.as<float>(),
                                                     op.previous_cell.as<float>(),
                                                     op.cell.as<float>(),
                                                     hidden,
                                                     op.cell.columns(),
                                                     op.hidden.row_stride()};
    for_each(context, Width<1>(), op.cell.elements(), body);
  });
}

void run(LaunchContext& context, const ops::LstmCellBackward& op) {
  with_real(op.grad_gates, [&](auto* grad_gates) {
    using T = ElementOf<decltype(grad_gates)>;
    const CellBackwardBody<T> body{op.gates.as<float>(),     op.previous_cell.as<float>(),
                                   op.cell.as<float>(),      op.grad_hidden.as<T>(),
                                   op.grad_cell.as<float>(), grad_gates,
                                   op.cell.columns(),        op.grad_hidden.row_stride()};
    for_each(context, Width<1>(), op.cell.elements(), body);
  });
}

}  // namespace limn::cuda
