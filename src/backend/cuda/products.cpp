// cuBLASLt is column-major, and sees each of our matrices as its transpose. So out = a b is asked
// for as out' = b' a': our b is its A, our a its B, and the bias has one value for each of its
// rows.
#include "backend/cuda/products.h"

#include <fmt/format.h>

#include <utility>

#include <stdexcept>
#include "backend/cuda/status.h"
#include "backend/cuda/timing.h"
#include "cuda/kernels.h"

namespace limn::cuda {
namespace {

constexpr size_t kWorkspaceBytes = Stream::kLeastScratchBytes;
/// The alignment that the fastest kernels need. A fused bias needs it too: cuBLASLt accepts one
/// with less, then faults.
constexpr uint32_t kFullAlignment = 16;
/// Below this many multiplications, falling back to our plain kernel is not worth a warning.
constexpr int64_t kLargeProduct = int64_t{1} << 24;

std::string_view likely_cause(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_NOT_INITIALIZED:
    case CUBLAS_STATUS_ALLOC_FAILED:
      return kMemoryCause;
    case CUBLAS_STATUS_EXECUTION_FAILED:
    case CUBLAS_STATUS_INTERNAL_ERROR:
      return kFaultCause;
    case CUBLAS_STATUS_ARCH_MISMATCH:
      return "this cuBLAS does not support the card; build with a toolkit that does";
    default:
      return kBugCause;
  }
}

void check(cublasStatus_t status, std::string_view action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail(action, cublasLtGetStatusName(status), likely_cause(status));
  }
}

/// Whether cuBLASLt turned the arguments down, and so launched nothing.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
}

/// The alignment is capped at kFullAlignment, so that the choice of algorithm, and with it the
/// rounding, does not depend on where a tensor happens to lie.
uint32_t alignment_of(const Tensor& tensor) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(tensor.data) |
                            tensor.stride * size_of(tensor.type) | kFullAlignment;
  return address & -address;
}

template <class T>
void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t attribute, T value) {
  check(cublasLtMatmulDescSetAttribute(description, attribute, &value, sizeof(T)),
        "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
         T value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(T)),
        "cublasLtMatmulPreferenceSetAttribute");
}

auto make_layout(const Tensor& matrix) {
  const cudaDataType type = matrix.type == DType::kBFloat16  ? CUDA_R_16BF
                            : matrix.type == DType::kFloat16 ? CUDA_R_16F
                                                             : CUDA_R_32F;
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, matrix.columns(), matrix.rows(),
                                   matrix.row_stride()),
        "cublasLtMatrixLayoutCreate");
  return Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>(layout);
}

auto make_description(const ops::Gemm& op) {
  cublasLtMatmulDesc_t description = nullptr;
  // Unlike its FAST_TF32 variant, this compute type leaves fp32 inputs unrounded.
  check(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "cublasLtMatmulDescCreate");
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> owned(description);
  set<int32_t>(description, CUBLASLT_MATMUL_DESC_TRANSA,
               op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(description, CUBLASLT_MATMUL_DESC_TRANSB,
               op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  return owned;
}

auto make_preference(const ops::Gemm& op) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(preference);
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // The other schemes add partial sums up in the output's type.
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  // cuBLASLt assumes an alignment of 256 bytes unless it is told otherwise.
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(op.b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op.a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(op.out));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.out));
  return owned;
}

}  // namespace

Products::Products(Stream& stream, const GpuOptions& options, size_t capacity)
    : stream_(stream),
      autotune_(options.autotune),
      capacity_(capacity),
      warn_of_plain_kernel_(options) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  handle_.reset(handle);
}

void Products::run(const ops::Gemm& op) {
  if (op.a.type != op.b.type || op.precision != ops::ProductPrecision::kExact)
    throw std::logic_error("only a CPU widens or rounds a product's weights");
  if (op.bias && alignment_of(op.bias) == kFullAlignment && try_run(op, true)) return;
  if (try_run(op, false)) {
    if (op.bias) run_epilogue(stream_, op.out, op.bias, false);
    return;
  }
  if (op.a.elements() * op.out.columns() >= kLargeProduct) {
    warn_of_plain_kernel_(fmt::format("cuBLASLt refuses {}, so a slower kernel of limn's runs it",
                                      ops::describe(op)));
  }
  run_plain_gemm(stream_, op);
}

/// Returns false if cuBLASLt refuses.
bool Products::try_run(const ops::Gemm& op, bool fuse_bias) {
  Plan& plan = plan_for(op, fuse_bias);
  if (plan.algorithms.empty()) return false;
  if (fuse_bias) set(plan.description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
  if (plan.has_run) {
    check(multiply(plan, 0, op, op.out.data), "cublasLtMatmul");
  } else {
    run_first(plan, op);
  }
  return plan.has_run;
}

/// cuBLASLt can still refuse an algorithm that its heuristic has offered.
void Products::run_first(Plan& plan, const ops::Gemm& op) {
  if (autotune_ && !tuned_.contains(plan.key)) keep_fastest(plan, op);
  while (!plan.algorithms.empty() && !plan.has_run) {
    if (const cublasStatus_t status = multiply(plan, 0, op, op.out.data); is_refusal(status)) {
      plan.algorithms.erase(plan.algorithms.begin());
    } else {
      check(status, "cublasLtMatmul");
      plan.has_run = true;
    }
  }
  if (autotune_ && plan.has_run) tuned_[plan.key] = plan.algorithms.front();
}

void Products::keep_fastest(Plan& plan, const ops::Gemm& op) {
  // Timing runs must not accumulate into the real output, so they get a spare one. If that would be
  // large, the heuristic's choice is kept.
  if (op.add && op.out.span_bytes() > kWorkspaceBytes) return;
  const DeviceMemory spare = op.add ? allocate_device_memory(op.out.span_bytes()) : nullptr;
  void* out = spare ? spare.get() : op.out.data;
  for (size_t i = plan.algorithms.size(); i-- > 0;) {
    if (is_refusal(multiply(plan, i, op, out))) plan.algorithms.erase(plan.algorithms.begin() + i);
  }
  if (plan.algorithms.size() < 2) return;
  const size_t fastest = fastest_of(stream_, plan.algorithms.size(), [&](size_t algorithm) {
    check(multiply(plan, algorithm, op, out), "cublasLtMatmul");
  });
  plan.algorithms = {plan.algorithms[fastest]};
}

cublasStatus_t Products::multiply(const Plan& plan, size_t algorithm, const ops::Gemm& op,
                                  void* out) {
  const float beta = op.add ? 1 : 0;
  return cublasLtMatmul(handle_.get(), plan.description.get(), &op.scale, op.b.data, plan.b.get(),
                        op.a.data, plan.a.get(), &beta, op.out.data, plan.out.get(), out,
                        plan.out.get(), &plan.algorithms[algorithm],
                        stream_.scratch(kWorkspaceBytes), kWorkspaceBytes, stream_.get());
}

Products::Plan& Products::plan_for(const ops::Gemm& op, bool fuse_bias) {
  const Key key{op.a.rows(),
                op.a.columns(),
                op.out.columns(),
                op.transpose_a,
                op.transpose_b,
                static_cast<int64_t>(op.a.type),
                static_cast<int64_t>(op.out.type),
                alignment_of(op.a),
                alignment_of(op.b),
                alignment_of(op.out),
                fuse_bias,
                op.a.stride,
                op.b.stride,
                op.out.stride};
  if (Plan* known = plans_.find(key)) return *known;
  Plan plan = make_plan(op, fuse_bias);
  plan.key = key;
  if (const auto tuned = tuned_.find(key); tuned != tuned_.end()) plan.algorithms = {tuned->second};
  // cuBLASLt reads a plan only during the call, so queued kernels and graphs do not need it.
  plans_.shrink_to(capacity_ - 1);
  return plans_.insert(key, std::move(plan));
}

Products::Plan Products::make_plan(const ops::Gemm& op, bool fuse_bias) {
  Plan plan{.description = make_description(op),
            .a = make_layout(op.a),
            .b = make_layout(op.b),
            .out = make_layout(op.out)};
  if (fuse_bias) {
    set<uint32_t>(plan.description.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic reads the bias's alignment off its address, so show it one that is no better
    // aligned than any bias which this plan will serve.
    set(plan.description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        stream_.scratch(kWorkspaceBytes) + kFullAlignment);
  }

  std::vector<cublasLtMatmulHeuristicResult_t> results(autotune_ ? kAutotuneCandidates : 1);
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), plan.description.get(), plan.b.get(), plan.a.get(), plan.out.get(),
      plan.out.get(), make_preference(op).get(), std::ssize(results), results.data(), &found);
  // A slower kernel would hide a lack of memory, and make the choice differ from run to run. Any
  // other failure means that there is no plan: for a dimension of 1, it can be INVALID_VALUE.
  if (likely_cause(status) == kMemoryCause) check(status, "cublasLtMatmulAlgoGetHeuristic");
  for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < found; ++i) {
    if (results[i].state == CUBLAS_STATUS_SUCCESS) plan.algorithms.push_back(results[i].algo);
  }
  return plan;
}

}  // namespace limn::cuda
