// Products of fp32 rows and bf16 weights. The weights are widened as they are read, so they need no
// packed copy, and a decoding step moves half the bytes that it would in fp32.
#pragma once

#include <bit>

#include "limn/backend/ops.h"

namespace limn::cpu {

inline float widened(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

int64_t widening_scratch_floats(const ops::Gemm& op);
void multiply_widening(const ops::Gemm& op, float* scratch);

/// Converts bf16 to fp32, for a product that is large enough to be worth a copy.
void widen(const Tensor& weights, float* out);

}  // namespace limn::cpu
