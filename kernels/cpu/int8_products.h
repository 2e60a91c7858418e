// Products of fp32 rows and weights that are rounded to int8. The depth is cut into slabs, in which
// each column of the weights and each row has a scale of its own. The sums are exact, so a row's
// result depends neither on the other rows nor on the number of threads.
//
// The rows are rounded to 16 bits. With VNNI, both factors are rotated and the rows get 8 bits,
// which doubles the rate.
#pragma once

#include <cstdint>

#include "limn/backend/ops.h"

namespace limn::cpu {

// Both sizes are in floats.
int64_t int8_weight_floats(const ops::Gemm& op);
int64_t int8_scratch_floats(const ops::Gemm& op);

void quantize_weights(const ops::Gemm& op, float* packed);
void multiply_int8(const ops::Gemm& op, const float* packed, float* scratch);

}  // namespace limn::cpu
