// One row of an LSTM's step. The arguments are as `ops::LstmCell` and its backward op name them.
#if defined(LIMN_CPU_LSTM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIMN_CPU_LSTM_INL_H
#undef LIMN_CPU_LSTM_INL_H
#else
#define LIMN_CPU_LSTM_INL_H
#endif

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

enum Gate { kInput, kForget, kCandidate, kOutput };

inline void lstm_row(int64_t units, float* gates, const float* bias, const float* previous_cell,
                     float* cell, float* hidden) {
  for_each_vector(0, units, [&](int64_t unit, auto lanes) LIMN_INLINE {
    const auto activate = [&](Gate gate) LIMN_INLINE {
      const int64_t column = gate * units + unit;
      const Vec sum = lanes.get(gates + column) + lanes.get(bias + column);
      const Vec activation = gate == kCandidate ? fast_tanh(sum) : sigmoid(sum);
      lanes.put(activation, gates + column);
      return activation;
    };
    const Vec previous = previous_cell != nullptr ? lanes.get(previous_cell + unit) : splat(0);
    const Vec next =
        hn::MulAdd(activate(kForget), previous, activate(kInput) * activate(kCandidate));
    lanes.put(next, cell + unit);
    lanes.put(activate(kOutput) * fast_tanh(next), hidden + unit);
  });
}

inline void lstm_row_backward(int64_t units, const float* gates, const float* previous_cell,
                              const float* cell, const float* grad_hidden, float* grad_cell,
                              float* grad_gates) {
  for_each_vector(0, units, [&](int64_t unit, auto lanes) LIMN_INLINE {
    const auto column = [&](Gate gate) LIMN_INLINE { return gate * units + unit; };
    const Vec one = splat(1);
    const Vec input = lanes.get(gates + column(kInput));
    const Vec forget = lanes.get(gates + column(kForget));
    const Vec candidate = lanes.get(gates + column(kCandidate));
    const Vec output = lanes.get(gates + column(kOutput));
    const Vec previous = previous_cell != nullptr ? lanes.get(previous_cell + unit) : splat(0);
    const Vec tanh_value = fast_tanh(lanes.get(cell + unit));
    const Vec gradient = lanes.get(grad_hidden + unit);
    const Vec total =
        lanes.get(grad_cell + unit) + gradient * output * (one - tanh_value * tanh_value);

    lanes.put(total * candidate * input * (one - input), grad_gates + column(kInput));
    lanes.put(total * previous * forget * (one - forget), grad_gates + column(kForget));
    lanes.put(total * input * (one - candidate * candidate), grad_gates + column(kCandidate));
    lanes.put(gradient * tanh_value * output * (one - output), grad_gates + column(kOutput));
    lanes.put(total * forget, grad_cell + unit);
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
