// One unit of an LSTM cell.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

namespace limn::cuda {

struct Gates {
  float input;
  float forget;
  float candidate;
  float output;
};

/// A unit's four gates lie `units` apart in a row.
template <class T>
__device__ inline Gates load_gates(const T* first, int64_t units) {
  return {static_cast<float>(first[0]), static_cast<float>(first[units]),
          static_cast<float>(first[2 * units]), static_cast<float>(first[3 * units])};
}

template <class T>
__device__ inline void store_gates(const Gates& gates, T* first, int64_t units) {
  first[0] = T(gates.input);
  first[units] = T(gates.forget);
  first[2 * units] = T(gates.candidate);
  first[3 * units] = T(gates.output);
}

__device__ inline float sigmoid(float x) { return 1.0F / (1.0F + expf(-x)); }

/// Computes tanh with an absolute error of at most 2e-7.
__device__ inline float fast_tanh(float x) { return 2.0F * sigmoid(2.0F * x) - 1.0F; }

struct LstmUnit {
  Gates activations;
  float cell;
  float hidden;
};

__device__ inline LstmUnit lstm_forward(const Gates& products, const Gates& bias,
                                        float previous_cell) {
  const Gates g{sigmoid(products.input + bias.input), sigmoid(products.forget + bias.forget),
                fast_tanh(products.candidate + bias.candidate),
                sigmoid(products.output + bias.output)};
  const float cell = g.forget * previous_cell + g.input * g.candidate;
  return {g, cell, g.output * fast_tanh(cell)};
}

struct LstmUnitGradient {
  Gates gates;
  float previous_cell;
};

__device__ inline LstmUnitGradient lstm_backward(const Gates& g, float previous_cell, float cell,
                                                 float grad_hidden, float grad_cell) {
  const float tanh_value = fast_tanh(cell);
  const float total = grad_cell + grad_hidden * g.output * (1.0F - tanh_value * tanh_value);
  return {{total * g.candidate * g.input * (1.0F - g.input),
           total * previous_cell * g.forget * (1.0F - g.forget),
           total * g.input * (1.0F - g.candidate * g.candidate),
           grad_hidden * tanh_value * g.output * (1.0F - g.output)},
          total * g.forget};
}

}  // namespace limn::cuda
