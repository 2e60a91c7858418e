// Products of a few rows with a large matrix of weights. A general library packs those weights anew
// at every call, which then takes as long as the arithmetic. Neither of these transposes `a`.
#pragma once

#include <cstdint>

#include "limn/backend/ops.h"

namespace limn::cpu {

/// For either product.
int64_t thin_scratch_floats(const ops::Gemm& op);

/// For weights that are used many times between changes, as in a recurrence or in decoding.
int64_t packed_weight_floats(const ops::Gemm& op);
void pack_weights(const ops::Gemm& op, float* packed);
void multiply_packed(const ops::Gemm& op, const float* packed, float* scratch);

/// For weights too large to keep twice, as fc6's are: they are read where they lie, and it is `a`
/// that is packed. Needs `transpose_b`, and kBlockRows columns of output or more.
void multiply_streamed(const ops::Gemm& op, float* scratch);

}  // namespace limn::cpu
