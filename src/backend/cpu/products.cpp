#include "products.h"

#include <dnnl.hpp>

#include <algorithm>

#include "cpu/int8_products.h"
#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/thin_products.h"
#include "cpu/threads.h"
#include "cpu/widening_products.h"
#include "signal_guard.h"

namespace limn::cpu {
namespace {

enum class Method : uint8_t {
  kGeneral,
  kPacked,
  kStreamed,
  kSmallWeights,
  kWidening,
  kInt8,
  kBFloat16
};

/// Tells apart the ways in which one matrix is packed.
int layout_of(const ops::Gemm& op, Method method) {
  return 2 * static_cast<int>(method) + (op.transpose_b ? 1 : 0);
}

/// Above this, oneDNN's own packing of the weights is a small part of its time.
constexpr int64_t kMostThinRows = 192;
/// Up to this, a product waits for its weights, and gains nothing from faster multiplications.
constexpr int64_t kMostWaitingRows = 16;
/// Adapters of up to this rank round alike in any batch. Int8 layers would magnify a difference.
constexpr int64_t kMostLowRank = 64;
constexpr size_t kMostLowRankBytes = size_t{1} << 20;
/// A narrow layer's weights stay in the cache too, so its rows need no packing either.
constexpr size_t kMostNarrowBytes = size_t{1} << 17;
constexpr size_t kMostPackedBytes = size_t{48} << 20;

/// The method depends on shapes alone, so that a resumed run rounds as an unbroken one does.
Method method_for(const ops::Gemm& op) {
  if (op.precision == ops::ProductPrecision::kInt8) return Method::kInt8;
  if (op.precision == ops::ProductPrecision::kBFloat16 && op.out.shape[0] > kMostWaitingRows &&
      op.scale == 1)
    return Method::kBFloat16;
  if (op.b.type == DType::kBFloat16)
    return op.out.shape[0] > kMostThinRows ? Method::kGeneral : Method::kWidening;
  if (op.transpose_a) return Method::kGeneral;
  if (op.out.shape[0] > kMostThinRows) {
    const bool is_low_rank = std::min(op.b.rows(), op.b.columns()) <= kMostLowRank;
    const size_t most_bytes = is_low_rank ? kMostLowRankBytes : kMostNarrowBytes;
    return op.b.bytes() <= most_bytes ? Method::kSmallWeights : Method::kGeneral;
  }
  if (op.b.bytes() <= kMostPackedBytes) return Method::kPacked;
  return op.transpose_b && op.out.shape[1] >= kBlockRows ? Method::kStreamed : Method::kGeneral;
}

int64_t depth_of(const ops::Gemm& op) { return op.a.shape[op.transpose_a ? 0 : 1]; }

/// How many rows of bf16 weights are widened at a time, for oneDNN.
int64_t widened_rows(const ops::Gemm& op) {
  constexpr int64_t kMostFloats = int64_t{1} << 22;
  return std::clamp<int64_t>(kMostFloats / op.b.columns(), 1, op.b.rows());
}

/// The floats that a matrix takes in bf16, up to a whole cache line.
int64_t floats_in_bfloat16(const Tensor& matrix) {
  return round_up(ceil_div(matrix.elements(), 2), kRun);
}

/// Puts the bias into the output, for a library that will add the product. Returns that op.
ops::Gemm after_bias(ops::Gemm op) {
  if (!op.bias) return op;
  const int64_t n = op.out.shape[1];
  for_each_index(op.out.shape[0], op.out.elements(), [&](int64_t row) {
    const auto* bias = op.bias.as<float>();
    float* out = row_of(op.out, row);
    for (int64_t c = 0; c < n; ++c) out[c] = op.add ? out[c] + bias[c] : bias[c];
  });
  op.bias = {};
  op.add = true;
  return op;
}

void multiply_in_general(const ops::Gemm& op, float* scratch) {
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
        dnnl_sgemm(op.transpose_a ? 'T' : 'N', op.transpose_b ? 'T' : 'N', op.out.shape[0],
                   op.transpose_b ? b.rows() : op.out.shape[1],
                   op.transpose_b ? b.columns() : b.rows(), op.scale, op.a.as<float>() + done,
                   op.a.row_stride(), widens ? scratch : b.as<float>(), b.row_stride(),
                   op.add || done > 0 ? 1 : 0, op.out.as<float>() + left, op.out.row_stride()),
        "the product failed");
  }
}

}  // namespace

void Products::run(const ops::Gemm& op) {
  const Method method = method_for(op);
  const Cost needs = cost(op);
  float* scratch = scratch_.take(needs.scratch_floats);
  if (method == Method::kGeneral) return multiply_in_general(after_bias(op), scratch);
  if (method == Method::kWidening) return multiply_widening(op, scratch);
  if (method == Method::kStreamed) return multiply_streamed(op, scratch);
  if (method == Method::kSmallWeights) return multiply_small_weights(op, scratch);
  if (method == Method::kBFloat16) return run_in_bfloat16(op, needs, scratch);
  const bool in_int8 = method == Method::kInt8;
  const float* packed =
      weights_.get(op.b, layout_of(op, method), needs.packed_floats,
                   scratch + needs.scratch_floats - needs.packed_floats,
                   [&](float* to) { (in_int8 ? quantize_weights : pack_weights)(op, to); });
  (in_int8 ? multiply_int8 : multiply_packed)(op, packed, scratch);
}

void Products::run_in_bfloat16(const ops::Gemm& op, const Cost& needs, float* scratch) {
  const Tensor a{scratch, DType::kBFloat16, op.a.shape};
  round_to_bfloat16(op.a, a.as<uint16_t>());
  Tensor b{op.b.data, DType::kBFloat16, op.b.shape};
  if (op.b.type != b.type) {
    const auto round = [&](float* to) { round_to_bfloat16(op.b, reinterpret_cast<uint16_t*>(to)); };
    b.data =
        const_cast<float*>(weights_.get(op.b, layout_of(op, Method::kBFloat16), needs.packed_floats,
                                        scratch + floats_in_bfloat16(a), round));
  }
  if (!matmuls_) matmuls_.emplace();
  matmuls_->run(after_bias(op), a, b);
}

Cost Products::cost(const ops::Gemm& op) {
  const Method method = method_for(op);
  Cost cost{.operations = 2.0 * op.out.elements() * depth_of(op),
            .in_integers = method == Method::kInt8};
  if (method == Method::kPacked) cost.packed_floats = packed_weight_floats(op);
  if (method == Method::kInt8) {
    cost.packed_floats = int8_weight_floats(op);
    cost.scratch_floats = int8_scratch_floats(op) + cost.packed_floats;
  } else if (method == Method::kBFloat16) {
    cost.operations = 0;  // No peak rate is measured for bf16, so these products get no floor.
    cost.packed_floats = op.b.type == DType::kFloat32 ? floats_in_bfloat16(op.b) : 0;
    cost.scratch_floats = floats_in_bfloat16(op.a) + cost.packed_floats;
  } else if (method == Method::kSmallWeights) {
    cost.scratch_floats = packed_weight_floats(op);
  } else if (method == Method::kWidening) {
    cost.scratch_floats = widening_scratch_floats(op);
  } else if (method != Method::kGeneral) {
    cost.scratch_floats = thin_scratch_floats(op) + cost.packed_floats;
  } else if (op.b.type == DType::kBFloat16) {
    cost.scratch_floats = widened_rows(op) * op.b.columns();
  }
  return cost;
}

}  // namespace limn::cpu
