// Moves parameters between the file's layout on the host and the device's. Values travel in order,
// half a MB at a time, so that the host never holds a second copy of a 400 MB layer.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "limn/core/hash.h"
#include "limn/nn/parameters.h"

namespace limn::nn {

/// Fills `values` with a tensor's elements from `first` on.
using ValueSource = std::function<void(int64_t first, std::span<float> values)>;
using ValueSink = std::function<void(std::span<const float> values)>;

/// `tensor` is fp32 in the parameter's device shape: its weights, gradient or optimiser state.
void store(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSource& source);
void fetch(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSink& sink);
/// The master weights, wherever they are.
void fetch_weights(Backend& backend, const Parameter& parameter, const ValueSink& sink);

/// Draws each parameter's first values, which depend only on the seed, its name and its shape.
void initialize(ParameterGroup& group, uint64_t seed);

/// Of the names and values, as files hold them.
void add_weights(Hasher& hasher, const ParameterGroup& group);

}  // namespace limn::nn
