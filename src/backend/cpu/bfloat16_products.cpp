#include "bfloat16_products.h"

#include <algorithm>
#include <bit>

#include "cpu/kernels.h"
#include "cpu/threads.h"
#include "limn/core/half.h"
#include "signal_guard.h"

namespace limn::cpu {

bool has_bfloat16_products() {
  // The value of an instruction set has the bits of each one that it includes.
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

void round_to_bfloat16(const Tensor& rows, uint16_t* out) {
  const int64_t columns = rows.columns();
  for_each_index(rows.rows(), rows.elements(), [&](int64_t row) {
    const float* values = row_of(rows, row);
    std::transform(values, values + columns, out + row * columns,
                   [](float x) { return to_bfloat16(x); });
  });
}

void Matmuls::run(const ops::Gemm& op, const Tensor& a, const Tensor& b) {
  const SignalGuard guard;
  const Plan& plan = plan_for(op, a.type);
  plan.primitive.execute(stream_,
                         {{DNNL_ARG_SRC, {plan.description.src_desc(), engine_, a.data}},
                          {DNNL_ARG_WEIGHTS, {plan.description.weights_desc(), engine_, b.data}},
                          {DNNL_ARG_DST, {plan.description.dst_desc(), engine_, op.out.data}}});
  stream_.wait();
}

const Matmuls::Plan& Matmuls::plan_for(const ops::Gemm& op, DType type) {
  constexpr size_t kCapacity = 512;
  const int64_t m = op.out.shape[0];
  const int64_t n = op.out.shape[1];
  const int64_t k = op.a.shape[1];
  const std::array<int64_t, 7> key{
      m, n, k, op.out.row_stride(), op.transpose_b, op.add, static_cast<int64_t>(type)};
  if (const Plan* known = plans_.find(key)) return *known;

  using Memory = dnnl::memory;
  const auto factors = type == DType::kBFloat16 ? Memory::data_type::bf16 : Memory::data_type::f32;
  const Memory::desc a({m, k}, factors, Memory::format_tag::ab);
  const Memory::desc b({k, n}, factors,
                       op.transpose_b ? Memory::format_tag::ba : Memory::format_tag::ab);
  const Memory::desc out({m, n}, Memory::data_type::f32, Memory::dims{op.out.row_stride(), 1});
  dnnl::primitive_attr attributes;
  if (op.add) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc description(engine_, a, b, out, attributes);
#else
  const dnnl::matmul::primitive_desc description(dnnl::matmul::desc(a, b, out), attributes,
                                                 engine_);
#endif
  plans_.shrink_to(kCapacity - 1);
  return plans_.insert(key, {description, dnnl::matmul(description)});
}

}  // namespace limn::cpu
