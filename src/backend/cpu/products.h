#pragma once

#include <optional>
#include "bfloat16_products.h"
#include "cost.h"
#include "limn/backend/ops.h"
#include "packed_weights.h"

namespace limn::cpu {

/// Products with few rows or in int8 run on our own kernels, and the rest on oneDNN's.
class Products {
 public:
  Products(PackedWeights& weights, Scratch& scratch) : weights_(weights), scratch_(scratch) {}

  void run(const ops::Gemm& op);
  static Cost cost(const ops::Gemm& op);

 private:
  void run_in_bfloat16(const ops::Gemm& op, const Cost& needs, float* scratch);

  PackedWeights& weights_;
  Scratch& scratch_;
  std::optional<Matmuls> matmuls_;
};

}  // namespace limn::cpu
