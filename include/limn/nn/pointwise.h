// Differentiable elementwise functions, from which a model can build a gated cell without a new
// kernel. There is no broadcasting: two operands must have the same shape. Values are in the
// device's precision, so a first state is `Value(device.zeros(device.precision(), shape))`.
#pragma once

#include "limn/nn/tape.h"

namespace limn::nn {

Value add(Tape& tape, const Value& a, const Value& b);
Value subtract(Tape& tape, const Value& a, const Value& b);
Value multiply(Tape& tape, const Value& a, const Value& b);

Value activate(Tape& tape, const Value& input, ops::ActivationFunction function);
/// The exact GELU, not its tanh approximation.
Value gelu(Tape& tape, const Value& input);
Value sigmoid(Tape& tape, const Value& input);
Value tanh(Tape& tape, const Value& input);
/// From [rows, 2 n] to [rows, n]: the SiLU of each row's first half, times its second half.
Value swiglu(Tape& tape, const Value& input);

}  // namespace limn::nn
