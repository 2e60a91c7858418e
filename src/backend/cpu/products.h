#pragma once

#include "cost.h"
#include "limn/backend/ops.h"
#include "packed_weights.h"

namespace limn::cpu {

/// Products with few rows run on our own kernels, and the rest on oneDNN's.
class Products {
 public:
  Products(PackedWeights& weights, Scratch& scratch) : weights_(weights), scratch_(scratch) {}

  void run(const ops::Gemm& op);
  static Cost cost(const ops::Gemm& op);

 private:
  PackedWeights& weights_;
  Scratch& scratch_;
};

}  // namespace limn::cpu
