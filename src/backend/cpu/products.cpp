#include "products.h"

#include <dnnl.hpp>

#include <algorithm>
#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/thin_products.h"
#include "cpu/threads.h"
#include "cpu/widening_products.h"
#include "signal_guard.h"

namespace limn::cpu {
namespace {

enum class Method : uint8_t { kGeneral, kPacked, kStreamed, kWidening };

/// Above this, oneDNN's own packing of the weights is a small part of its time.
constexpr int64_t kMostThinRows = 192;
constexpr size_t kMostPackedBytes = size_t{48} << 20;

/// The method depends on shapes alone, so that a resumed run rounds as an unbroken one does.
Method method_for(const ops::Gemm& op) {
  if (op.b.type == DType::kBFloat16)
    return op.out.shape[0] > kMostThinRows ? Method::kGeneral : Method::kWidening;
  if (op.transpose_a || op.out.shape[0] > kMostThinRows) return Method::kGeneral;
  if (op.b.bytes() <= kMostPackedBytes) return Method::kPacked;
  return op.transpose_b && op.out.shape[1] >= kBlockRows ? Method::kStreamed : Method::kGeneral;
}

int64_t depth_of(const ops::Gemm& op) { return op.a.shape[op.transpose_a ? 0 : 1]; }

/// How many rows of bf16 weights are widened at a time, for oneDNN.
int64_t widened_rows(const ops::Gemm& op) {
  constexpr int64_t kMostFloats = int64_t{1} << 22;
  return std::clamp<int64_t>(kMostFloats / op.b.columns(), 1, op.b.rows());
}

void multiply_in_general(const ops::Gemm& op, float* scratch) {
  const int64_t m = op.out.shape[0];
  const int64_t n = op.out.shape[1];
  if (op.bias) {
    for_each_index(m, op.out.elements(), [&](int64_t row) {
      const auto* bias = op.bias.as<float>();
      float* out = row_of(op.out, row);
      for (int64_t c = 0; c < n; ++c) out[c] = op.add ? out[c] + bias[c] : bias[c];
    });
  }
  const bool widens = op.b.type == DType::kBFloat16;
  const int64_t step = widens ? widened_rows(op) : op.b.rows();
  for (int64_t first = 0; first < op.b.rows(); first += step) {
    const Tensor b = op.b.slice(first, std::min(step, op.b.rows() - first));
    if (widens) widen(b, scratch);
    // The rows of `b` are some of the output's columns if it is transposed, and else of its depth.
    const int64_t left = op.transpose_b ? first : 0;
    const int64_t done = op.transpose_b ? 0 : first;
    const SignalGuard guard;
    dnnl::error::wrap_c_api(
        dnnl_sgemm(op.transpose_a ? 'T' : 'N', op.transpose_b ? 'T' : 'N', m,
                   op.transpose_b ? b.rows() : n, op.transpose_b ? b.columns() : b.rows(), 1,
                   op.a.as<float>() + done, op.a.shape[1], widens ? scratch : b.as<float>(),
                   b.columns(), op.add || op.bias || done > 0 ? 1 : 0, op.out.as<float>() + left,
                   n),
        "the product failed");
  }
}

}  // namespace

void Products::run(const ops::Gemm& op) {
  const Method method = method_for(op);
  const Cost needs = cost(op);
  float* scratch = scratch_.take(needs.scratch_floats);
  if (method == Method::kGeneral) return multiply_in_general(op, scratch);
  if (method == Method::kWidening) return multiply_widening(op, scratch);
  if (method == Method::kStreamed) return multiply_streamed(op, scratch);
  const float* packed =
      weights_.get(op.b, op.transpose_b, needs.packed_floats, scratch + thin_scratch_floats(op),
                   [&](float* to) { pack_weights(op, to); });
  multiply_packed(op, packed, scratch);
}

Cost Products::cost(const ops::Gemm& op) {
  const Method method = method_for(op);
  Cost cost{.operations = 2.0 * op.out.elements() * depth_of(op)};
  if (method == Method::kPacked) cost.packed_floats = packed_weight_floats(op);
  if (method == Method::kWidening) {
    cost.scratch_floats = widening_scratch_floats(op);
  } else if (method != Method::kGeneral) {
    cost.scratch_floats = thin_scratch_floats(op) + cost.packed_floats;
  } else if (op.b.type == DType::kBFloat16) {
    cost.scratch_floats = widened_rows(op) * op.b.columns();
  }
  return cost;
}

}  // namespace limn::cpu
