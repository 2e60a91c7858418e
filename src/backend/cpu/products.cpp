#include "products.h"

#include <dnnl.hpp>

#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/thin_products.h"
#include "cpu/threads.h"
#include "signal_guard.h"

namespace limn::cpu {
namespace {

enum class Method : uint8_t { kGeneral, kPacked, kStreamed };

/// Above this, oneDNN's own packing of the weights is a small part of its time.
constexpr int64_t kMostThinRows = 192;
constexpr size_t kMostPackedBytes = size_t{48} << 20;

/// The method depends on shapes alone, so that a resumed run rounds as an unbroken one does.
Method method_for(const ops::Gemm& op) {
  if (op.transpose_a || op.out.shape[0] > kMostThinRows) return Method::kGeneral;
  if (op.b.bytes() <= kMostPackedBytes) return Method::kPacked;
  return op.transpose_b && op.out.shape[1] >= kBlockRows ? Method::kStreamed : Method::kGeneral;
}

int64_t depth_of(const ops::Gemm& op) { return op.a.shape[op.transpose_a ? 0 : 1]; }

void multiply_in_general(const ops::Gemm& op) {
  const int64_t m = op.out.shape[0];
  const int64_t n = op.out.shape[1];
  if (op.bias) {
    for_each_index(m, op.out.elements(), [&](int64_t row) {
      const auto* bias = op.bias.as<float>();
      float* out = row_of(op.out, row);
      for (int64_t c = 0; c < n; ++c) out[c] = op.add ? out[c] + bias[c] : bias[c];
    });
  }
  const SignalGuard guard;
  dnnl::error::wrap_c_api(
      dnnl_sgemm(op.transpose_a ? 'T' : 'N', op.transpose_b ? 'T' : 'N', m, n, depth_of(op), 1,
                 op.a.as<float>(), op.a.shape[1], op.b.as<float>(), op.b.shape[1],
                 op.add || op.bias ? 1 : 0, op.out.as<float>(), n),
      "the product failed");
}

}  // namespace

void Products::run(const ops::Gemm& op) {
  const Method method = method_for(op);
  if (method == Method::kGeneral) return multiply_in_general(op);
  const Cost needs = cost(op);
  float* scratch = scratch_.take(needs.scratch_floats);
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
  if (method != Method::kGeneral)
    cost.scratch_floats = thin_scratch_floats(op) + cost.packed_floats;
  return cost;
}

}  // namespace limn::cpu
