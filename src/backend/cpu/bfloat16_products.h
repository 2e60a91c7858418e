#pragma once

#include <array>
#include <dnnl.hpp>

#include "limn/backend/lru_cache.h"
#include "limn/backend/ops.h"

namespace limn::cpu {

/// Whether the processor multiplies bf16 itself. oneDNN would otherwise emulate that, slowly.
bool has_bfloat16_products();

/// Rounds the rows of an fp32 matrix, and packs them together.
void round_to_bfloat16(const Tensor& rows, uint16_t* out);

/// Runs products on oneDNN's matmul, which uses AVX-512 BF16 or AMX.
class Matmuls {
 public:
  /// `a` and `b` stand in for the op's own, and are contiguous and of one type. The bias is left
  /// out.
  void run(const ops::Gemm& op, const Tensor& a, const Tensor& b);

 private:
  struct Plan {
    dnnl::matmul::primitive_desc description;
    dnnl::matmul primitive;
  };

  const Plan& plan_for(const ops::Gemm& op, DType type);

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  LruCache<std::array<int64_t, 7>, Plan> plans_;
};

}  // namespace limn::cpu
