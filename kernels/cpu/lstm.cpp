#include "cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/lstm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

enum Gate { kInput, kForget, kCandidate, kOutput };

template <class Lanes>
HWY_INLINE Vec get_or_zeros(const Tensor& tensor, int64_t at, Lanes lanes) {
  return tensor ? lanes.get(tensor.as<float>() + at) : splat(0);
}

}  // namespace

void lstm_cell(const ops::LstmCell& op) {
  const int64_t units = op.cell.columns();
  for_each_index(op.cell.rows(), op.gates.elements(), [&](int64_t row) {
    float* gates = row_of(op.gates, row);
    for_each_vector(0, units, [&](int64_t unit, auto lanes) LIMN_INLINE {
      const auto activate = [&](Gate gate) LIMN_INLINE {
        const int64_t column = gate * units + unit;
        const Vec sum = lanes.get(gates + column) + lanes.get(op.bias.as<float>() + column);
        const Vec activation = gate == kCandidate ? fast_tanh(sum) : sigmoid(sum);
        lanes.put(activation, gates + column);
        return activation;
      };
      const int64_t at = row * units + unit;
      const Vec cell = hn::MulAdd(activate(kForget), get_or_zeros(op.previous_cell, at, lanes),
                                  activate(kInput) * activate(kCandidate));
      lanes.put(cell, op.cell.as<float>() + at);
      lanes.put(activate(kOutput) * fast_tanh(cell), row_of(op.hidden, row) + unit);
    });
  });
}

void lstm_cell_backward(const ops::LstmCellBackward& op) {
  const int64_t units = op.cell.columns();
  for_each_index(op.cell.rows(), op.gates.elements(), [&](int64_t row) {
    const float* gates = row_of(op.gates, row);
    float* grad_gates = row_of(op.grad_gates, row);
    for_each_vector(0, units, [&](int64_t unit, auto lanes) LIMN_INLINE {
      const auto column = [&](Gate gate) LIMN_INLINE { return gate * units + unit; };
      const int64_t at = row * units + unit;
      const Vec one = splat(1);
      const Vec input = lanes.get(gates + column(kInput));
      const Vec forget = lanes.get(gates + column(kForget));
      const Vec candidate = lanes.get(gates + column(kCandidate));
      const Vec output = lanes.get(gates + column(kOutput));
      const Vec previous = get_or_zeros(op.previous_cell, at, lanes);
      const Vec tanh_value = fast_tanh(lanes.get(op.cell.as<float>() + at));
      const Vec grad_hidden = lanes.get(row_of(op.grad_hidden, row) + unit);
      const Vec total = lanes.get(op.grad_cell.as<float>() + at) +
                        grad_hidden * output * (one - tanh_value * tanh_value);

      lanes.put(total * candidate * input * (one - input), grad_gates + column(kInput));
      lanes.put(total * previous * forget * (one - forget), grad_gates + column(kForget));
      lanes.put(total * input * (one - candidate * candidate), grad_gates + column(kCandidate));
      lanes.put(grad_hidden * tanh_value * output * (one - output), grad_gates + column(kOutput));
      lanes.put(total * forget, op.grad_cell.as<float>() + at);
    });
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(lstm_cell);
void run(const ops::LstmCell& op) { HWY_DYNAMIC_DISPATCH(lstm_cell)(op); }

HWY_EXPORT(lstm_cell_backward);
void run(const ops::LstmCellBackward& op) { HWY_DYNAMIC_DISPATCH(lstm_cell_backward)(op); }

}  // namespace limn::cpu
#endif
