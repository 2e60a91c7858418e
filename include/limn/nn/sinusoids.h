// Sinusoidal positions (Vaswani et al., 2017). They are computed for each batch, so no sequence is
// too long for them.
#pragma once

#include <span>

#include "limn/nn/tape.h"

namespace limn::nn {

/// Fills [positions, width], for an even width. As in fairseq, a row has all its sines and then all
/// its cosines, and the slowest turns by 1 / 10,000 for each position.
void fill_sinusoids(std::span<float> table, int64_t width);

/// Returns `scale` times the input, plus the table. The input is whole sequences, one after
/// another, and the table is fp32 [their length, width].
Value add_positions(Tape& tape, const Value& input, const Tensor& table, float scale);

}  // namespace limn::nn
