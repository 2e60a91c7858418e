// Moves parameters between the file's layout on the host and the device's. Values travel in order,
// half a MB at a time, so that the host never holds a second copy of a 400 MB layer.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "limn/nn/parameter.h"

namespace limn::nn {

/// `tensor` has the parameter's device shape, and holds its weights or an optimiser's state. If it
/// has 16 bits, the values are rounded on the way.
void store(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSource& source);
/// Whether a real type holds the value exactly.
bool holds_exactly(DType type, float value);
/// The reverse of `store`.
void fetch(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSink& sink);
/// From a source to a sink on the host, in the same pieces as those two use.
void copy_in_pieces(const ParameterSpec& spec, const ValueSource& source, const ValueSink& sink);

}  // namespace limn::nn
