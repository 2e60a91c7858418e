// Differentiable layers that move values and compute nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "limn/nn/tape.h"

namespace limn::nn {

Value reshape(Tape& tape, const Value& input, const Shape& shape);

/// [n, h, w, c] to [n, c h w], in PyTorch's order. Weights that follow can so be used as files have
/// them.
Value flatten(Tape& tape, const Value& input);

Value gather_rows(Tape& tape, const Value& table, const Tensor& indices);
Value slice_rows(Tape& tape, const Value& input, int64_t first, int64_t count);
Value concat_rows(Tape& tape, const std::vector<Value>& parts);

/// For these two, a row is all that lies within the first dimension.
Value slice_columns(Tape& tape, const Value& input, int64_t first, int64_t count);
Value concat_columns(Tape& tape, const std::vector<Value>& parts);

/// On a CPU, runs `layers` on `count` images at a time, so that their activations are never whole.
/// A GPU, or a `scope` that is being trained, takes all at once.
Value in_slices(Tape& tape, const Scope& scope, const Value& images, int64_t count,
                const std::function<Value(const Value&)>& layers);

}  // namespace limn::nn
