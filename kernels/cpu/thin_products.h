// Products in which one factor is thin. A general library packs the other anew at every call, which
// then takes as long as the arithmetic. No product here supports `transpose_a`.
#pragma once

#include <cstdint>

#include "limn/backend/ops.h"

namespace limn::cpu {

/// The scratch memory that the packed or the streamed product needs.
int64_t thin_scratch_floats(const ops::Gemm& op);

/// The packed product suits weights that are used many times between changes, as in a recurrence or
/// in decoding.
int64_t packed_weight_floats(const ops::Gemm& op);
void pack_weights(const ops::Gemm& op, float* packed);
void multiply_packed(const ops::Gemm& op, const float* packed, float* scratch);

/// The streamed product suits weights that are too large to keep twice, as fc6's are. It reads them
/// in place and packs `a` instead. It needs `transpose_b`, and kBlockRows columns of output or
/// more.
void multiply_streamed(const ops::Gemm& op, float* scratch);

/// This product suits many rows and tiny weights, as LoRA's and a narrow layer's are. It reads the
/// rows in place, and gives each the bits that the packed product would. It needs kBlockRows rows
/// or more, and `packed_weight_floats` of scratch memory.
void multiply_small_weights(const ops::Gemm& op, float* scratch);

}  // namespace limn::cpu
